# shellcheck shell=bash
# The host's programs are shown without set-id effect, so these are copies.
install -d /srv/bin /etc/pam.d
install -m 4755 /usr/bin/{su,sudo,id} /srv/bin
for service in su sudo; do printf '%s required pam_permit.so\n' auth account session >"/etc/pam.d/$service"; done
echo 'nobody ALL=(root) NOPASSWD: /usr/bin/id' | install -m 440 /dev/stdin /etc/sudoers
as_nobody() { /srv/bin/su -s /bin/sh nobody -c "cd /; $1"; }
expect 65534 as_nobody 'id -u'
expect $'0\n65534' as_nobody '/srv/bin/id -u; /srv/bin/id -ur'
expect 0 as_nobody '/srv/bin/sudo -n /usr/bin/id -ur'
as_nobody '/srv/bin/sudo -n /usr/bin/whoami' && exit 1
# Neither a promise of no new privileges nor a debugger gets them.
expect 65534 as_nobody 'setpriv --no-new-privs /srv/bin/id -u'
expect 65534 as_nobody 'strace -o /dev/null /srv/bin/id -u'
