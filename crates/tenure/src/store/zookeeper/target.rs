//! What a `zk://` URL says.

use tenure_core::rules::Stored;

use super::layout::is_node_name;
use crate::StoreKind;
use crate::store::address::Address;
use crate::store::misconfigured;

const PORT: u16 = 2181;

pub fn parse(location: &str) -> Stored<Address> {
    let address = Address::parse((StoreKind::ZOOKEEPER, PORT), location, |option, _| {
        Err(misconfigured(format!("ZooKeeper has no option '{option}'; it has only password-file")))
    })?;
    if !address.path.split('/').skip(1).all(is_node_name) {
        return Err(misconfigured("the path in the URL is not one that ZooKeeper allows"));
    }
    Ok(address)
}
