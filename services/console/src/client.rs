//! The public API, called with the signed-in user's token.

use std::collections::HashMap;

use api::{Connection, MAX_FILE_MESSAGE_BYTES, v1};
use tonic::Status;

#[derive(Clone)]
pub struct Api(pub Connection);

macro_rules! clients {
    ($($name:ident: $module:ident::$client:ident,)+) => {
        impl Api {
            $(pub fn $name(&self) -> v1::$module::$client<Connection> {
                v1::$module::$client::new(self.0.clone()).max_decoding_message_size(MAX_FILE_MESSAGE_BYTES)
            })+
        }
    };
}

clients! {
    access: access_service_client::AccessServiceClient,
    alarms: alarm_service_client::AlarmServiceClient,
    calibration: calibration_service_client::CalibrationServiceClient,
    corrections: correction_service_client::CorrectionServiceClient,
    filters: filter_service_client::FilterServiceClient,
    historian: historian_service_client::HistorianServiceClient,
    live: live_service_client::LiveServiceClient,
    models: model_service_client::ModelServiceClient,
    optimizer: optimizer_service_client::OptimizerServiceClient,
    sites: site_service_client::SiteServiceClient,
}

/// Everything that a paged call gives. `page` takes a page token, and returns items and the next token.
async fn all_pages<T, F>(mut page: impl FnMut(String) -> F) -> Result<Vec<T>, Status>
where
    F: Future<Output = Result<(Vec<T>, String), Status>>,
{
    let (mut all, mut token) = page(String::new()).await?;
    while !token.is_empty() {
        let (more, next) = page(token).await?;
        all.extend(more);
        token = next;
    }
    Ok(all)
}

impl Api {
    pub async fn fleet(&self) -> Result<Vec<v1::SiteStatus>, Status> {
        all_pages(|page_token| async {
            let request = v1::ListSiteStatusRequest { page_size: 10_000, page_token, ..Default::default() };
            let page = self.live().list_site_status(request).await?.into_inner();
            Ok((page.sites, page.next_page_token))
        })
        .await
    }

    pub async fn all_sites(&self) -> Result<Vec<v1::Site>, Status> {
        all_pages(|page_token| async {
            let request = v1::ListSitesRequest { page_size: 10_000, page_token, ..Default::default() };
            let page = self.sites().list_sites(request).await?.into_inner();
            Ok((page.sites, page.next_page_token))
        })
        .await
    }

    /// A central outage is under the empty ID.
    pub async fn open_alarms_by_site(self) -> Result<HashMap<String, Vec<v1::Alarm>>, Status> {
        let alarms = all_pages(|page_token| async {
            let request = v1::ListAlarmsRequest { page_size: 50_000, page_token, ..Default::default() };
            let page = self.alarms().list_alarms(request).await?.into_inner();
            Ok((page.alarms, page.next_page_token))
        });
        let mut by_site: HashMap<_, Vec<_>> = HashMap::new();
        for alarm in alarms.await? {
            by_site.entry(alarm.site_id.clone()).or_default().push(alarm);
        }
        Ok(by_site)
    }
}
