# shellcheck shell=bash
mkdir -p tree/folder
echo text >tree/file
ln tree/file tree/folder/twin
ln -s ../file tree/folder/link
mkfifo tree/fifo
echo end | dd of=tree/holes bs=1M seek=64 status=none
chown 1201:1301 tree/file
chmod 640 tree/file
chmod 2750 tree/folder
setfacl -m u:1202:r tree/holes
setfacl -d -m g:1302:rx tree/folder
find tree -exec touch -hd '2020-02-02 02:02:02' {} +
describe() (
  cd "$1" || exit
  find . -printf '%p %y %m %U:%G %n %T@ %l\n' | sort
  getfacl -n holes folder
  sha256sum file holes
  test file -ef folder/twin && (($(stat -c %b holes) < 1000)) && echo 'links and holes kept'
)
describe tree >wanted
shows wanted 'links and holes kept' '^user:1202:r--' '^default:group:1302:r-x'
mkdir untarred
tar --sparse --acls -C tree -cf - . | tar --acls --numeric-owner -C untarred -xpf -
describe untarred | diff wanted -
rsync -aHAS tree/ synced
describe synced | diff wanted -
expect '' rsync -aHASi tree/ synced
