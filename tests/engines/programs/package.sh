#!/bin/sh
# package.sh FOLDER: builds FOLDER/sample.deb, and the index that makes FOLDER a repository. The
# package has a set-id program, and a maintainer script that makes a user.
set -eu
cd "$1"
mkdir -p tree/DEBIAN tree/usr/bin tree/etc
cat >tree/DEBIAN/control <<END
Package: sample
Version: 1
Architecture: amd64
Maintainer: Picket <picket@example.com>
Description: a package for tests
END
cat >tree/DEBIAN/postinst <<END
#!/bin/sh -e
id sample >/dev/null 2>&1 || useradd --system --uid 321 sample
install -d -o sample -g sample -m 700 /var/lib/sample
END
chmod 755 tree/DEBIAN/postinst
echo /etc/sample.conf >tree/DEBIAN/conffiles
echo setting >tree/etc/sample.conf
install -g 50 -m 6755 /usr/bin/id tree/usr/bin/sample-id
dpkg-deb --build tree sample.deb >/dev/null
{
  cat tree/DEBIAN/control
  echo "Filename: ./sample.deb"
  echo "Size: $(wc -c <sample.deb)"
  echo "SHA256: $(sha256sum <sample.deb | cut -c 1-64)"
} >Packages
rm -r tree
