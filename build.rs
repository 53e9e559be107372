//! `src/api/web.rs` builds the folder `web/` into the binary. The compiler notices a change to a file that it has
//! already included, but not a new file, so Cargo is told to watch the whole folder.

fn main() {
    println!("cargo::rerun-if-changed=web");
}
