//! Finds the Redis server that takes the streams' writes: the URL's own, or in a cluster the primary of their slot.
//!
//! In a cluster all streams share one slot, as they are small. So every connection goes to one node, and whatever
//! happens to that node or slot is met as any other error is: by connecting anew from the URL.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, ErrorKind, FromRedisValue, RedisConnectionInfo,
    RedisError, RedisFuture, RedisResult, Value, aio::MultiplexedConnection, io::AsyncDNSResolver,
};

const CONNECT_WITHIN: Duration = Duration::from_secs(5);
/// Longer than a blocking read.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

const PREFIX: &str = "vocfleet:";
/// Only what is between the braces chooses a key's slot.
const CLUSTER_PREFIX: &str = "vocfleet:{bus}:";

const SENTINEL: &str = "this is a Redis Sentinel, which holds no streams; name an address that follows the primary";
const CLUSTER_DATABASE: &str = "this is a Redis Cluster, which has only database 0; take the number off the URL";
const REPLICA: &str = "this Redis is a read-only replica; the URL must name an address that follows the primary";

pub struct Primary {
    pub connection: MultiplexedConnection,
    prefix: &'static str,
}

impl Primary {
    pub async fn connect(url: &ConnectionInfo) -> RedisResult<Self> {
        let mut connection = open(url.clone(), None).await?;
        match Kind::of(&mut connection).await? {
            Kind::Primary => Ok(Self { connection, prefix: PREFIX }),
            Kind::ClusterNode => Ok(Self { connection: owner_of_slot(url, connection).await?, prefix: CLUSTER_PREFIX }),
            // A replica would let readers wait in silence for what nobody can write.
            Kind::Replica => Err(unsuitable(REPLICA)),
            Kind::Sentinel => Err(unsuitable(SENTINEL)),
        }
    }

    pub fn key(&self, stream: &str) -> String {
        format!("{}{stream}", self.prefix)
    }
}

/// Why the URL can never work, if the server's answer shows that. A replica may yet be promoted.
pub async fn lasting_fault(url: &ConnectionInfo) -> Option<RedisError> {
    let settings = url.redis_settings();
    // A Sentinel and a cluster refuse to select a database, and a Sentinel seldom has its primary's password.
    for greeting in [settings.clone().set_db(0), RedisConnectionInfo::default()] {
        let mut connection = match open(url.clone().set_redis_settings(greeting), None).await {
            Ok(connection) => connection,
            Err(error) if error.is_io_error() => return None,
            Err(_) => continue,
        };
        return match Kind::of(&mut connection).await.ok()? {
            Kind::Sentinel => Some(unsuitable(SENTINEL)),
            Kind::ClusterNode if settings.db() != 0 => Some(unsuitable(CLUSTER_DATABASE)),
            _ => None,
        };
    }
    None
}

fn unsuitable(reason: &'static str) -> RedisError {
    (ErrorKind::InvalidClientConfig, reason).into()
}

enum Kind {
    Primary,
    Replica,
    ClusterNode,
    Sentinel,
}

impl Kind {
    /// Asks with HELLO, which needs no permission.
    async fn of(connection: &mut MultiplexedConnection) -> RedisResult<Self> {
        let hello: HashMap<String, Value> = match redis::cmd("HELLO").query_async(connection).await {
            Ok(hello) => hello,
            // Some proxies do not know the command, and stand for a single primary.
            Err(error) if error.code().is_some() => return Ok(Self::Primary),
            Err(error) => return Err(error),
        };
        let field = |name: &str| hello.get(name).and_then(|value| String::from_redis_value_ref(value).ok());
        Ok(match (field("mode").as_deref(), field("role").as_deref()) {
            (Some("sentinel"), _) => Self::Sentinel,
            (Some("cluster"), _) => Self::ClusterNode,
            (_, Some("replica")) => Self::Replica,
            _ => Self::Primary,
        })
    }
}

/// Any node but the slot's primary answers a command on one of its keys with that primary's address.
async fn owner_of_slot(url: &ConnectionInfo, mut node: MultiplexedConnection) -> RedisResult<MultiplexedConnection> {
    let Err(error) = redis::cmd("XLEN").arg(CLUSTER_PREFIX).exec_async(&mut node).await else { return Ok(node) };
    let Some((owner_host, owner_port)) = redirection(&error) else { return Err(error) };
    let mut address = url.addr().clone();
    let uses_tls = matches!(address, ConnectionAddr::TcpTls { .. });
    let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) = &mut address else {
        return Err(error);
    };
    *port = owner_port;
    let url_has_name = host.parse::<IpAddr>().is_err();
    let mut fixed_address = None;
    match owner_host.parse() {
        // Nodes may announce IP addresses while their certificates hold only the cluster's name.
        Ok(ip) if uses_tls && url_has_name => fixed_address = Some(FixedAddress(ip)),
        // The node is at the same host as the one that answered.
        _ if owner_host.is_empty() => {}
        _ => *host = owner_host,
    }
    open(url.clone().set_addr(address), fixed_address).await
}

fn redirection(error: &RedisError) -> Option<(String, u16)> {
    let (address, _slot) = error.redirect_node()?;
    let (host, port) = address.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?))
}

async fn open(server: ConnectionInfo, fixed_address: Option<FixedAddress>) -> RedisResult<MultiplexedConnection> {
    let mut config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_WITHIN))
        .set_response_timeout(Some(ANSWER_WITHIN));
    if let Some(address) = fixed_address {
        config = config.set_dns_resolver(address);
    }
    Client::open(server)?.get_multiplexed_async_connection_with_config(&config).await
}

/// Resolves every name to one address.
struct FixedAddress(IpAddr);

type Addresses<'a> = Box<dyn Iterator<Item = SocketAddr> + Send + 'a>;

impl AsyncDNSResolver for FixedAddress {
    fn resolve<'a, 'b: 'a>(&'a self, _host: &'b str, port: u16) -> RedisFuture<'a, Addresses<'a>> {
        let addresses: Addresses = Box::new(std::iter::once(SocketAddr::new(self.0, port)));
        Box::pin(std::future::ready(Ok(addresses)))
    }
}
