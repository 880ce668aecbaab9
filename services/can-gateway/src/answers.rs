//! What the centres have made of the site's scans, fetched for the PLC.

use std::{sync::Arc, time::Duration};

use api::v1::{GetSiteStatusRequest, SiteStatus, live_service_client::LiveServiceClient};
use domain::Micros;
use tokio::sync::watch;

use crate::{
    centre::{Centre, SHORT_DEADLINE, answer},
    gateway::{Gateway, duration},
};

pub struct Answer {
    pub status: SiteStatus,
    /// The gateway's uptime when it was asked for.
    pub asked_at: Micros,
}

/// One centre's latest answer, if it has ever given one.
pub type Answers = watch::Receiver<Option<Answer>>;

/// Asks for ever. Asking, unlike subscribing, proves each time that the centre is there, and replays nothing.
pub async fn follow(gateway: Arc<Gateway>, centre: Arc<Centre>, latest: watch::Sender<Option<Answer>>) {
    let part = format!("answers from {}", centre.config.url);
    let every = duration(gateway.config.period()).clamp(Duration::from_millis(200), Duration::from_secs(2));
    loop {
        let asked_at = gateway.moment().uptime;
        if let Some(status) = gateway.faults.note(&part, ask(&centre, &gateway.config.site).await) {
            latest.send_replace(Some(Answer { status, asked_at }));
        }
        tokio::time::sleep(every).await;
    }
}

pub async fn ask(centre: &Centre, site: &str) -> anyhow::Result<SiteStatus> {
    let mut client = LiveServiceClient::new(centre.connection()?);
    let request = GetSiteStatusRequest { site_id: site.to_owned() };
    Ok(answer(SHORT_DEADLINE, client.get_site_status(request)).await?.status.unwrap_or_default())
}
