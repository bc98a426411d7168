# shellcheck shell=bash
mkdir -p /tmp/nginx/site
cd /tmp/nginx || exit
seq 500000 >site/large
configure() {
  cat >nginx.conf <<END
user nobody nogroup;
worker_processes 2;
pid nginx.pid;
events {}
http {
  access_log off;
  sendfile on;
  $(printf '%s_temp_path temp;' client_body fastcgi proxy scgi uwsgi)
  server {
    listen 127.0.0.1:80;
    root site;
    location /word { return 200 $1; }
    location /proxied/ { proxy_pass http://127.0.0.1/; }
  }
}
END
}
control() { nginx -p "$PWD" -c nginx.conf -e log "$@"; }
configure first
control
eventually expect first curl -fsS http://127.0.0.1/word
curl -fsS http://127.0.0.1/proxied/large | cmp - site/large
configure second
control -s reload
eventually expect second curl -fsS http://127.0.0.1/word
control -s quit
eventually test ! -e nginx.pid
