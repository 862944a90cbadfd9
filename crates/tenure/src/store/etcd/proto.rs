//! The part of etcd's v3 protocol that Tenure speaks. Fields that it does not use are left out.

use prost::{Message, Oneof};

/// A request, with the path of its method and the type of its response.
pub trait Method: Message + Clone + 'static {
    const PATH: &'static str;
    type Response: Message + Default + 'static;
}

macro_rules! methods {
    ($($request:ty => $response:ty, $path:literal;)*) => {$(
        impl Method for $request {
            const PATH: &'static str = concat!("/etcdserverpb.", $path);
            type Response = $response;
        }
    )*};
}

methods! {
    Txn => TxnResponse, "KV/Txn";
    Watch => WatchResponse, "Watch/Watch";
    LeaseGrant => (), "Lease/LeaseGrant";
    KeepAlive => KeepAliveResponse, "Lease/LeaseKeepAlive";
    Authenticate => AuthenticateResponse, "Auth/Authenticate";
    Status => StatusResponse, "Maintenance/Status";
    MemberList => MemberListResponse, "Cluster/MemberList";
}

#[derive(Clone, Copy, Message)]
pub struct Header {
    #[prost(uint64, tag = "1")]
    pub cluster_id: u64,
    #[prost(int64, tag = "3")]
    pub revision: i64,
}

#[derive(Clone, Message)]
pub struct KeyValue {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(int64, tag = "2")]
    pub create_revision: i64,
    #[prost(int64, tag = "3")]
    pub mod_revision: i64,
    #[prost(bytes, tag = "5")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

/// One key, or those from it to just before `end`. A deletion has the same fields.
#[derive(Clone, Message)]
pub struct Range {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub end: String,
    #[prost(int64, tag = "3")]
    pub limit: i64,
}

#[derive(Clone, Message)]
pub struct RangeResponse {
    #[prost(message, repeated, tag = "2")]
    pub found: Vec<KeyValue>,
}

#[derive(Clone, Message)]
pub struct Put {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes, tag = "2")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

#[derive(Clone, Oneof)]
pub enum Action {
    #[prost(message, tag = "1")]
    Read(Range),
    #[prost(message, tag = "2")]
    Put(Put),
    #[prost(message, tag = "3")]
    Delete(Range),
    #[prost(message, tag = "4")]
    Nested(Txn),
}

#[derive(Clone, Message)]
pub struct Operation {
    #[prost(oneof = "Action", tags = "1, 2, 3, 4")]
    pub action: Option<Action>,
}

#[derive(Clone, Message)]
pub struct OperationResponse {
    #[prost(message, optional, tag = "1")]
    pub read: Option<RangeResponse>,
    #[prost(message, optional, tag = "4")]
    pub nested: Option<TxnResponse>,
}

/// That a key was last written at a revision, or is absent if that is 0.
#[derive(Clone, Message)]
pub struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(int64, optional, tag = "6")]
    mod_revision: Option<i64>,
}

impl Compare {
    pub fn unchanged(key: String, revision: i64) -> Self {
        const MOD: i32 = 2;
        Self { target: MOD, key, mod_revision: Some(revision) }
    }
}

#[derive(Clone, Message)]
pub struct Txn {
    #[prost(message, repeated, tag = "1")]
    pub compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub success: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    pub failure: Vec<Operation>,
}

#[derive(Clone, Message)]
pub struct TxnResponse {
    #[prost(message, optional, tag = "1")]
    pub header: Option<Header>,
    #[prost(bool, tag = "2")]
    pub succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    pub responses: Vec<OperationResponse>,
}

#[derive(Clone, Message)]
pub struct Watch {
    #[prost(message, optional, tag = "1")]
    pub create: Option<WatchCreate>,
}

#[derive(Clone, Message)]
pub struct WatchCreate {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub end: String,
    #[prost(int64, tag = "3")]
    pub start_revision: i64,
}

#[derive(Clone, Message)]
pub struct WatchResponse {
    #[prost(bool, tag = "4")]
    pub canceled: bool,
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<Event>,
}

#[derive(Clone, Message)]
pub struct Event {
    /// An enumeration of two, in which a put is 0.
    #[prost(bool, tag = "1")]
    pub is_deletion: bool,
    #[prost(message, optional, tag = "2")]
    pub entry: Option<KeyValue>,
}

#[derive(Clone, Copy, Message)]
pub struct LeaseGrant {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int64, tag = "2")]
    pub id: i64,
}

#[derive(Clone, Message)]
pub struct KeepAlive {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

#[derive(Clone, Message)]
pub struct KeepAliveResponse {
    /// 0 if the lease has ended.
    #[prost(int64, tag = "3")]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub struct Authenticate {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub password: String,
}

#[derive(Clone, Message)]
pub struct AuthenticateResponse {
    #[prost(string, tag = "2")]
    pub token: String,
}

#[derive(Clone, Message)]
pub struct Status {}

#[derive(Clone, Message)]
pub struct StatusResponse {
    #[prost(string, tag = "2")]
    pub version: String,
    #[prost(int64, tag = "3")]
    pub bytes: i64,
    #[prost(string, repeated, tag = "8")]
    pub alarms: Vec<String>,
}

#[derive(Clone, Message)]
pub struct MemberList {}

#[derive(Clone, Message)]
pub struct MemberListResponse {
    #[prost(message, repeated, tag = "2")]
    pub members: Vec<()>,
}
