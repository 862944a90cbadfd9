//! `proxy`.

use tenure::queue::Tls;
use tenure::queue::server::{Admission, Listener};

use crate::args::{Proxy, Trust};
use crate::failure::{self, Failure, Result};
use crate::listening::{Place, is_loopback};
use crate::signals::Signals;
use crate::stomp;

pub async fn proxy(Proxy { listen, servers, trust: Trust { tls, ca } }: Proxy) -> Result<u8> {
    let mut signals = Signals::catch()?;
    if !is_loopback(listen) {
        return Err(Failure::usage(format!(
            "{} is not a loopback address; a proxy runs on its clients' own host",
            listen.ip()
        )));
    }
    let trust = ca.as_deref().map(Tls::with_ca_file).or_else(|| tls.then(Tls::system));
    let trust = trust.transpose().map_err(Failure::usage)?;
    let socket = Place::new(Some(listen), stomp::DEFAULT_PORT).bind()?;
    let listener = Listener::new(socket, Admission { trust, ..Admission::default() })?;
    stomp::announce(listener.address());
    listener.proxy(servers, async { _ = signals.ending().await }).await?;
    Ok(failure::DONE)
}
