#!/bin/sh
# Stands in for a coding agent: sees the test fail, mends the code with a package, and tests again.
set -eu

if node test/greet.js 2>/dev/null; then exit 1; fi
npm install --foreground-scripts --no-audit --no-fund tidy-words
sed -i "s/+ name +/+ require('tidy-words')(name) +/" src/greet.js
npm test
