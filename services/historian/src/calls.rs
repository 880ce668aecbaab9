//! The gRPC services: who may call, and which module answers.

use std::sync::Arc;

use api::{
    Answer,
    request::invalid,
    v1::{alarm_service_server::AlarmService, historian_service_server::HistorianService, *},
};
use futures::stream::{self, BoxStream, StreamExt};
use runtime::{Action, AppliedSite, Caller, Context};
use tonic::{Request, Response, Status};

use crate::{
    alarms, averages,
    chain::{retention::Retention, verify::verify},
    notices::{Courier, recipients},
    reports::{self, Owner},
};

const PIECE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Calls {
    pub context: Context,
    pub courier: Arc<Courier>,
    pub retention: Retention,
}

/// Up to `limit` sites of a group that exists and is wholly within the caller's scope.
pub async fn sites_of_group(
    context: &Context,
    caller: &Caller,
    group: &str,
    limit: usize,
) -> Result<Vec<Arc<AppliedSite>>, Status> {
    let shown: String = group.chars().take(80).collect();
    if !caller.scope.covers_group(group) {
        return Err(Status::permission_denied(format!("the token's scope has no group {shown:?}")));
    }
    let sites = context.sites.list(&caller.scope, group, "", limit).await?;
    if sites.is_empty() { Err(Status::not_found(format!("there is no group {shown:?}"))) } else { Ok(sites) }
}

#[tonic::async_trait]
impl HistorianService for Calls {
    async fn get_series(&self, request: Request<GetSeriesRequest>) -> Answer<GetSeriesResponse> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        averages::calls::series(&self.context, &site, request.into_inner()).await.map(Response::new)
    }

    async fn list_averages(&self, request: Request<ListAveragesRequest>) -> Answer<ListAveragesResponse> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        averages::calls::list(&self.context, &site, request.into_inner()).await.map(Response::new)
    }

    async fn issue_report(&self, request: Request<IssueReportRequest>) -> Answer<IssueReportResponse> {
        let (caller, asked) = (Caller::of(&request, Action::Operate)?, request.into_inner());
        let owner = Owner::find(&self.context, &caller, asked.scope).await?;
        reports::issue(&self.context, &owner, &asked.month, &caller.who).await.map(Response::new)
    }

    async fn list_reports(&self, request: Request<ListReportsRequest>) -> Answer<ListReportsResponse> {
        let (caller, asked) = (Caller::of(&request, Action::Read)?, request.into_inner());
        let owner = Owner::find(&self.context, &caller, asked.scope.clone()).await?;
        Ok(Response::new(ListReportsResponse { reports: reports::list(&self.context, &owner, &asked).await? }))
    }

    async fn list_report_groups(&self, request: Request<ListReportGroupsRequest>) -> Answer<ListReportGroupsResponse> {
        let caller = Caller::of(&request, Action::Read)?;
        let group_ids = reports::reporting_groups(&self.context, &caller).await?;
        Ok(Response::new(ListReportGroupsResponse { group_ids }))
    }

    type DownloadReportStream = BoxStream<'static, Result<DownloadReportResponse, Status>>;

    async fn download_report(&self, request: Request<DownloadReportRequest>) -> Answer<Self::DownloadReportStream> {
        let (caller, asked) = (Caller::of(&request, Action::Read)?, request.into_inner());
        let owner = Owner::find(&self.context, &caller, asked.scope.clone()).await?;
        let reports::File { name: mut file_name, mut report, content } =
            reports::download(&self.context, &owner, &asked).await?;
        let piece = |piece: &[u8]| {
            let file_name = std::mem::take(&mut file_name);
            Ok(DownloadReportResponse { file_name, report: report.take(), content: piece.to_vec() })
        };
        Ok(Response::new(stream::iter(content.chunks(PIECE_BYTES).map(piece).collect::<Vec<_>>()).boxed()))
    }

    async fn verify_records(&self, request: Request<VerifyRecordsRequest>) -> Answer<VerifyRecordsResponse> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        let head = Some(&request.get_ref().head).filter(|head| !head.is_empty());
        let head = head.map(|head| head.parse().map_err(invalid)).transpose()?;
        verify(&self.context, &self.retention, &site, head).await.map(Response::new)
    }
}

#[tonic::async_trait]
impl AlarmService for Calls {
    async fn list_alarms(&self, request: Request<ListAlarmsRequest>) -> Answer<ListAlarmsResponse> {
        let caller = Caller::of(&request, Action::Read)?;
        alarms::calls::list(&self.context, &caller, request.into_inner()).await.map(Response::new)
    }

    async fn acknowledge_alarm(&self, request: Request<AcknowledgeAlarmRequest>) -> Answer<AcknowledgeAlarmResponse> {
        let caller = Caller::of(&request, Action::Operate)?;
        let alarm = alarms::calls::acknowledge(&self.context, &caller, request.into_inner()).await?;
        Ok(Response::new(AcknowledgeAlarmResponse { alarm: Some(alarm) }))
    }

    async fn add_recipient(&self, request: Request<AddRecipientRequest>) -> Answer<AddRecipientResponse> {
        let caller = Caller::of(&request, Action::Administer)?;
        let recipient = recipients::add(&self.context, &self.courier, &caller, request.into_inner()).await?;
        Ok(Response::new(AddRecipientResponse { recipient: Some(recipient) }))
    }

    async fn remove_recipient(&self, request: Request<RemoveRecipientRequest>) -> Answer<RemoveRecipientResponse> {
        let caller = Caller::of(&request, Action::Administer)?;
        recipients::remove(&self.context, &caller, &request.get_ref().recipient_id).await?;
        Ok(Response::new(RemoveRecipientResponse {}))
    }

    async fn list_recipients(&self, request: Request<ListRecipientsRequest>) -> Answer<ListRecipientsResponse> {
        let caller = Caller::of(&request, Action::Administer)?;
        Ok(Response::new(ListRecipientsResponse { recipients: recipients::list(&self.context, &caller).await? }))
    }

    async fn test_recipient(&self, request: Request<TestRecipientRequest>) -> Answer<TestRecipientResponse> {
        let caller = Caller::of(&request, Action::Administer)?;
        recipients::test(&self.context, &self.courier, &caller, &request.get_ref().recipient_id).await?;
        Ok(Response::new(TestRecipientResponse {}))
    }
}
