//! Lists the migrations, so that adding one is adding a file.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=migrations");
    let mut files = fs::read_dir("migrations")?.map(|file| Ok(file?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let mut list = String::new();
    for file in files {
        let name = file.file_stem().ok_or("a migration has no name")?;
        writeln!(list, "({name:?}, {:?}),", fs::read_to_string(&file)?)?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("migrations.rs"), format!("&[{list}]"))?)
}
