#!/bin/sh
set -eu

echo 'ANSWER = 42' >helper.py
exec python3 - <<'END'
import asyncio, concurrent.futures, mmap, multiprocessing, os, pathlib, pty, shutil, signal
import sqlite3, subprocess, sys, tempfile
import helper

print(helper.ANSWER, len(os.listdir("__pycache__")))

print(subprocess.run(["sort", "-u"], input="b\na\nb\n", capture_output=True, text=True).stdout)
print(subprocess.check_output([sys.executable, "-c", "import os; print(os.listdir())"], cwd="data/nested"))
try:
    subprocess.run(["./missing"])
except FileNotFoundError as error:
    print(error)

def write_and_read(number):
    path = pathlib.Path(f"data/thread-{number}")
    path.write_text(str(number))
    return int(path.rename(f"data/done-{number}").read_text())

with concurrent.futures.ThreadPoolExecutor(8) as threads:
    print(sum(threads.map(write_and_read, range(200))))

def insert(number):
    with sqlite3.connect("test.db", timeout=60) as connection:
        connection.execute("insert into squares values (?)", (number * number,))
    connection.close()
    return number

for journal in ("delete", "wal"):
    database = sqlite3.connect("test.db")
    print(database.execute(f"pragma journal_mode={journal}").fetchone())
    database.execute("create table if not exists squares (value)")
    database.close()
    with multiprocessing.get_context("fork").Pool(3) as pool:
        print(pool.map(insert, range(9)))
print(sqlite3.connect("test.db").execute("select count(*), sum(value) from squares").fetchone())

del __file__  # Or the new interpreter would look for this script, which came on standard input.
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(pool.apply(abs, (-5,)))

with open("data/fruit", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[:4] = b"PEAR"
print(pathlib.Path("data/fruit").read_text().split()[0])

with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as nameless:
    shutil.copytree("src", f"{folder}/src")
    print(sorted(os.listdir(f"{folder}/src")), os.fstat(nameless.fileno()).st_nlink)

master, slave = pty.openpty()
subprocess.run(["sh", "-c", "test -t 1 && printf terminal"], stdout=slave, check=True)
print(os.read(master, 100))

async def interrupt():
    child = await asyncio.create_subprocess_exec("sleep", "1000")
    child.send_signal(signal.SIGTERM)
    return await child.wait()

print(asyncio.run(interrupt()))
END
