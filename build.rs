//! Lets a program that was built with libtorch find it where it was.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    if let (Ok(_), Ok(prefix)) = (env::var("CARGO_FEATURE_TORCH"), env::var("LIBTORCH")) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{prefix}/lib");
    }
}
