# shellcheck shell=bash
expect wal sqlite3 db 'pragma journal_mode = wal'
sqlite3 db 'create table visits (writer, n)'
writers=()
for writer in 1 2 3 4; do
  seq -f "insert into visits values ($writer, %g);" 250 | sqlite3 -bail -cmd '.timeout 60000' db &
  writers+=($!)
done
for writer in "${writers[@]}"; do wait "$writer"; done
expect '1000|125500' sqlite3 db 'select count(*), sum(n) from visits'
expect ok sqlite3 db 'pragma integrity_check'
