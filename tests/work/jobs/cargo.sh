# shellcheck shell=bash
cargo new -q --vcs none sums
cd sums || exit
echo 'fn main() { println!("cargo:rustc-env=WORD=total"); }' >build.rs
cat >src/main.rs <<'END'
fn total() -> u32 {
    let threads: Vec<_> = (1..=8).map(|n| std::thread::spawn(move || n * n)).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).sum()
}
fn main() { println!("{} {}", env!("WORD"), total()); }
#[test]
fn adds() { assert_eq!(total(), 204); }
END
expect 'total 204' cargo run -q --offline
cargo test -q --offline >report
shows report '1 passed'
