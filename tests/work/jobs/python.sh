# shellcheck shell=bash
/usr/bin/python3 -m venv --system-site-packages venv
mkdir -p package tests
cat >package/setup.py <<'END'
from setuptools import setup
setup(name="squares", version="1.0", py_modules=["squares"],
      entry_points={"console_scripts": ["square=squares:main"]})
END
printf 'def square(n): return n * n\ndef main(): print(square(12))\n' >package/squares.py
venv/bin/pip -q wheel --no-index --no-build-isolation -w wheels ./package
venv/bin/pip -q install --no-index --find-links wheels squares
expect 144 venv/bin/square
cat >tests/test_squares.py <<'END'
import multiprocessing, squares
def test_pool():
    with multiprocessing.Pool(2) as pool:
        assert pool.map(squares.square, range(4)) == [0, 1, 4, 9]
def test_files(tmp_path):
    (tmp_path / "link").symlink_to("missing")
    assert not (tmp_path / "link").exists()
def test_wrong():
    assert squares.square(2) == 5
END
venv/bin/python -m pytest -q tests >report || true
shows report '1 failed, 2 passed' 'test_wrong'
