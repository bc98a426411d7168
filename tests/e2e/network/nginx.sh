# shellcheck shell=bash disable=SC2154 # See serve.sh.

start() {
  mkdir "$data/site"
  echo hello >"$data/site/index.html"
  seq 500000 >"$data/site/large"
  cat >"$data/nginx.conf" <<END
daemon off;
worker_processes 2;
pid nginx.pid;
events {}
http {
  access_log off;
  sendfile on;
  tcp_nopush on;
  $(printf '%s_temp_path temp;' client_body fastcgi proxy scgi uwsgi)
  server {
    listen 127.0.0.1:$PORT;
    listen unix:$data/socket;
    root site;
    location /peer { return 200 "\$remote_addr\n"; }
    location /proxied/ { proxy_pass http://127.0.0.1:$PORT/; }
  }
}
END
  nginx -p "$data" -c nginx.conf -e stderr &
}

is_ready() { curl -f "http://127.0.0.1:$PORT/"; }

ask() {
  curl -fsS "http://127.0.0.1:$PORT/" "http://127.0.0.1:$PORT/proxied/"
  curl -fsS "http://127.0.0.1:$PORT/large" | cmp - <(seq 500000)
  curl -sS -o /dev/null -w '%{http_code}\n' "http://127.0.0.1:$PORT/missing"
}

ask_nearby() {
  curl -fsS "http://127.0.0.1:$PORT/peer"
  curl -fsS --unix-socket "$data/socket" http://localhost/peer
}
