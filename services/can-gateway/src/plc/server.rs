//! Serves the registers over Modbus TCP. It takes no write of any kind.

use std::{
    future::{Ready, ready},
    sync::Arc,
    time::Duration,
};

use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_modbus::{
    ExceptionCode, Request, Response,
    server::{Service, tcp::Server},
};

use crate::{answers::Answers, gateway::Gateway};

const MAX_CLIENTS: usize = 32;
/// The protocol's limit for one read.
const MAX_REGISTERS: u16 = 125;

pub async fn serve(listener: TcpListener, gateway: Arc<Gateway>, answers: Vec<Answers>) {
    let (server, places) = (Server::new(listener), Arc::new(Semaphore::new(MAX_CLIENTS)));
    let accept = |stream: TcpStream, _| {
        // A client that lost its power must give up its place.
        let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5));
        let place =
            SockRef::from(&stream).set_tcp_keepalive(&keepalive).ok().and(places.clone().try_acquire_owned().ok());
        ready(Ok(place.map(|_place| (Session { gateway: gateway.clone(), answers: answers.clone(), _place }, stream))))
    };
    while let Err(error) = server.serve(&accept, |error| tracing::debug!("a Modbus client left: {error}")).await {
        tracing::warn!("cannot accept a Modbus client: {error}");
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
}

struct Session {
    gateway: Arc<Gateway>,
    answers: Vec<Answers>,
    _place: OwnedSemaphorePermit,
}

impl Session {
    fn read(&self, first: u16, count: u16) -> Result<Vec<u16>, ExceptionCode> {
        if !(1..=MAX_REGISTERS).contains(&count) {
            return Err(ExceptionCode::IllegalDataValue);
        }
        let gateway = &self.gateway;
        let config = gateway.config.registers.as_ref().ok_or(ExceptionCode::ServerDeviceFailure)?;
        let latest: Vec<_> = self.answers.iter().map(Answers::borrow).collect();
        let answers: Vec<_> = latest.iter().filter_map(|answer| answer.as_ref()).collect();
        let map = config.map(&answers, gateway.faults.list().len(), gateway.moment().uptime, gateway.now());
        let (first, count) = (usize::from(first), usize::from(count));
        map.get(first..first + count).map(<[u16]>::to_vec).ok_or(ExceptionCode::IllegalDataAddress)
    }
}

impl Service for Session {
    type Request = Request<'static>;
    type Response = Response;
    type Exception = ExceptionCode;
    type Future = Ready<Result<Response, ExceptionCode>>;

    fn call(&self, request: Self::Request) -> Self::Future {
        ready(match request {
            Request::ReadInputRegisters(first, count) => self.read(first, count).map(Response::ReadInputRegisters),
            Request::ReadHoldingRegisters(first, count) => self.read(first, count).map(Response::ReadHoldingRegisters),
            _ => Err(ExceptionCode::IllegalFunction),
        })
    }
}
