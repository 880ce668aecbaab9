//! Every service in one process, on SQLite and in-memory channels.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::Context as _;
use bus::Bus;
use runtime::{Context, Deployment, Peer, ServerSettings, tokens};
use store::Db;

use super::process::{self, Serving};

/// Enough to keep a small machine's cores busy; each shard costs a few commits a second.
const SHARDS: u32 = 2;

#[derive(clap::Args)]
pub struct Up {
    /// The directory for the database and admin.token
    #[arg(long, env = "VOCFLEET_DATA", value_name = "DIR")]
    data: PathBuf,
    #[command(flatten)]
    server: ServerSettings,
}

impl Up {
    pub fn run(self) -> anyhow::Result<()> {
        run_whole(&self.data, &self.server, async |_, serving, _| {
            println!("ready {}", serving.url);
            Ok(())
        })
    }
}

/// Serves from `directory` until a signal. `beside` runs once it serves, and is given the admin token.
pub fn run_whole(
    directory: &Path,
    settings: &ServerSettings,
    beside: impl AsyncFnOnce(&Context, Serving, &str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let shown = directory.display();
    DirBuilder::new().recursive(true).mode(0o700).create(directory).with_context(|| format!("cannot make {shown}"))?;
    let lock = File::create(directory.join("lock")).with_context(|| format!("cannot write in {shown}"))?;
    lock.try_lock().with_context(|| format!("another vocfleet is using {shown}"))?;
    let token = admin_token(directory)?;
    let open = async || {
        let db = Db::sqlite(&directory.join("vocfleet.db")).await?;
        let context = Context::open(db, Bus::in_process(), Deployment::Whole, SHARDS).await?;
        hub::grant_first_admin(&context, &token).await?;
        Ok(context)
    };
    process::run(&Peer::ALL, settings, open, async |context, serving| beside(context, serving, &token).await)
}

fn admin_token(directory: &Path) -> anyhow::Result<String> {
    let path = directory.join("admin.token");
    if !path.exists() {
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o600)).tempfile_in(directory)?;
        fs::write(&file, tokens::new_secret() + "\n")?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
    }
    Ok(fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?.trim().to_owned())
}
