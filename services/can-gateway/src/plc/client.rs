//! The connection to a PLC.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use tokio::{net::TcpStream, time::timeout};
use tokio_modbus::{
    Request, Response, Slave,
    client::{self, Client as _},
};

use super::config::{PlcConfig, Table, Variable};
use crate::{config::micros, gateway::duration};

/// Connects on first use, and again after any failure.
pub struct Plc<'a> {
    config: &'a PlcConfig,
    connection: Option<client::Context>,
}

impl<'a> Plc<'a> {
    pub fn new(config: &'a PlcConfig) -> Self {
        Self { config, connection: None }
    }

    /// Every variable, with NaN for each that could not be read, and the first failure.
    pub async fn poll(&mut self) -> (Vec<f64>, anyhow::Result<()>) {
        let (mut values, mut outcome) = (Vec::new(), Ok(()));
        for variable in self.config.variables() {
            // One refused register spares the others; a PLC that is gone is not waited for again and again.
            let gone = outcome.is_err() && self.connection.is_none();
            let value = if gone { Ok(f64::NAN) } else { self.read(variable).await };
            values.push(value.as_ref().ok().copied().filter(|value| value.is_finite()).unwrap_or(f64::NAN));
            outcome = outcome.and(value.map(drop));
        }
        (values, outcome)
    }

    pub async fn read(&mut self, variable: &Variable) -> anyhow::Result<f64> {
        let words = self.read_words(variable.table, variable.register, variable.kind.registers()).await?;
        Ok(variable.decode(&words, self.config.layout()))
    }

    pub async fn read_words(&mut self, table: Table, register: u16, count: u16) -> anyhow::Result<Vec<u16>> {
        let request = match table {
            Table::Holding => Request::ReadHoldingRegisters(register, count),
            Table::Input => Request::ReadInputRegisters(register, count),
            Table::Coil => Request::ReadCoils(register, 1),
            Table::Discrete => Request::ReadDiscreteInputs(register, 1),
        };
        let words = match self.call(request).await.with_context(|| format!("cannot read register {register}"))? {
            Response::ReadHoldingRegisters(words) | Response::ReadInputRegisters(words) => words,
            Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits) => {
                bits.into_iter().take(1).map(u16::from).collect()
            }
            _ => Vec::new(),
        };
        ensure!(
            words.len() == usize::from(count),
            "asked for {count} registers at {register}, it sent {}",
            words.len()
        );
        Ok(words)
    }

    /// In one request, so that the PLC never sees half of a number.
    pub async fn write_words(&mut self, register: u16, words: &[u16]) -> anyhow::Result<()> {
        let written = self.call(Request::WriteMultipleRegisters(register, words.into())).await;
        written.map(drop).with_context(|| format!("cannot write register {register}"))
    }

    async fn call(&mut self, request: Request<'_>) -> anyhow::Result<Response> {
        let reused = self.connection.is_some();
        match self.exchange(request.clone()).await {
            // PLCs close connections that lie idle. Every request here is safe to repeat.
            Err(error) if reused && error.is::<tokio_modbus::Error>() => self.exchange(request).await,
            outcome => outcome,
        }
    }

    async fn exchange(&mut self, request: Request<'_>) -> anyhow::Result<Response> {
        // Only a connection that has answered is kept: a late answer must not be taken for that of the next request.
        let (kept, config) = (self.connection.take(), self.config);
        let exchange = async {
            let mut connection = match kept {
                Some(connection) => connection,
                None => {
                    let stream = TcpStream::connect(&config.address).await?;
                    stream.set_nodelay(true)?;
                    client::tcp::attach_slave(stream, Slave(config.unit_id))
                }
            };
            anyhow::Ok((connection.call(request).await?, connection))
        };
        let patience = duration(micros(config.timeout_seconds)).min(Duration::from_secs(60));
        let (response, connection) = timeout(patience, exchange).await.map_err(|_| anyhow!("no answer"))??;
        self.connection = Some(connection);
        response.map_err(|exception| anyhow!("the PLC refuses: {exception}"))
    }
}
