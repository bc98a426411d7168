# shellcheck shell=bash
# The page is red until its script has run.
echo '<body style="background: red"><script>document.body.style.background = "#00ff00"</script>' >page.html
# Its own sandbox needs namespaces and seccomp filters.
chromium --headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking \
  --user-data-dir=/tmp/profile --window-size=400,300 --screenshot=shot.png "file://$PWD/page.html"
# The first pixel of a PNG is the same under every filter.
expect '400 00ff00' /usr/bin/python3 - <<'END'
import zlib
png = open("shot.png", "rb").read()
print(int.from_bytes(png[16:20]), zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4:], 4)[1:].hex())
END
