//! A centre that a gateway talks to.

use std::{fs, time::Duration};

use anyhow::{Context, ensure};
use api::Connection;
use canbus::Channel;
use tonic::{Response, Status};

use crate::config::CentreConfig;

pub const SHORT_DEADLINE: Duration = Duration::from_secs(10);

pub struct Centre {
    pub config: CentreConfig,
    anonymous: Connection,
}

impl Centre {
    pub fn open(config: &CentreConfig) -> anyhow::Result<Self> {
        let centre =
            Self { config: config.clone(), anonymous: Connection::open(&config.url, config.ca_file.as_deref())? };
        centre.connection()?;
        Ok(centre)
    }

    /// Reads the token anew, so that a rotated one takes effect without a restart.
    pub fn connection(&self) -> anyhow::Result<Connection> {
        let path = &self.config.token_file;
        let token = fs::read_to_string(path).with_context(|| format!("cannot read the token {}", path.display()))?;
        Ok(self.anonymous.with_token(&token)?)
    }
}

/// A call's answer, unless it takes longer than `deadline`.
pub async fn answer<T>(
    deadline: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Refusal> {
    let late = |_| Status::deadline_exceeded(format!("no answer within {} s", deadline.as_secs()));
    tokio::time::timeout(deadline, call).await.map_err(late).flatten().map(Response::into_inner).map_err(Refusal)
}

/// A failed call, which prints as its message alone.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message())]
pub struct Refusal(pub Status);

impl Refusal {
    /// Whether the fault may lie with the way or the centre, and not with the call.
    pub fn is_transient(&self) -> bool {
        use tonic::Code::{Aborted, Cancelled, DeadlineExceeded, Internal, Unavailable, Unknown};
        matches!(self.0.code(), Aborted | Cancelled | DeadlineExceeded | Internal | Unavailable | Unknown)
    }
}

/// The names of channels that a centre will take.
pub fn channel_names(channels: &[Channel]) -> anyhow::Result<Vec<String>> {
    let count = channels.len();
    ensure!(count > 0, "there is nothing to record: no signal in a DBC file, and no PLC variable");
    let most = api::v1::ScanRun::MAX_CHANNELS;
    ensure!(count <= most, "a scan holds at most {most} channels, not {count}; shorten the DBC file");
    Ok(channels.iter().map(|channel| channel.name.clone()).collect())
}

/// Growing pauses, each of a random length so that a fleet does not come back in step.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    pub async fn pause(&mut self) {
        let longest = Duration::from_millis(200 << self.0).min(Duration::from_secs(15));
        self.0 = (self.0 + 1).min(8);
        tokio::time::sleep(longest.mul_f64(rand::random_range(0.5..1.0))).await;
    }
}
