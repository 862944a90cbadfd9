//! Reading the values of options.

use std::time::Duration;

use tenure::cron::Timestamp;
use tenure::queue::{Destination, DestinationError, host_of};
use tenure::{LeaseConfig, Name, parse_duration};

type Refusal = Box<dyn std::error::Error + Send + Sync>;

pub fn unreserved(text: &str) -> Result<Name, Refusal> {
    if text.starts_with(tenure::node::RESERVED) {
        return Err("names that start with 'tenure/' belong to the nodes".into());
    }
    Ok(Name::new(text)?)
}

pub fn measuring_time(text: &str) -> Result<Duration, Refusal> {
    let time = parse_duration(text)?;
    let fits = (Duration::from_millis(10)..=Duration::from_secs(60)).contains(&time);
    fits.then_some(time).ok_or_else(|| "it must be from 10ms to 1m".into())
}

pub fn timings(text: &str) -> Result<LeaseConfig, Refusal> {
    Ok(LeaseConfig::from_duration(parse_duration(text)?)?)
}

pub fn positive(text: &str) -> Result<Duration, Refusal> {
    at_least_a_millisecond(parse_duration(text)?)
}

pub fn at_least_a_millisecond(duration: Duration) -> Result<Duration, Refusal> {
    if duration < Duration::from_millis(1) {
        Err("it must be 1ms or more".into())
    } else {
        Ok(duration)
    }
}

pub fn published(text: &str) -> Result<String, tenure::Error> {
    let fits = text.len() <= tenure::basis::MAX_VALUE_BYTES;
    fits.then(|| text.to_owned()).ok_or(tenure::Error::Value)
}

pub fn destination(text: &str) -> Result<Destination, DestinationError> {
    if text.starts_with('/') { text.parse() } else { Destination::queue(text) }
}

pub fn server(text: &str) -> Result<String, &'static str> {
    host_of(text.trim()).map(|_| text.trim().to_owned()).ok_or("write HOST:PORT")
}

pub fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn instant(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().map_err(|_| "write it like 2027-01-01T12:00:00Z, with Z or an offset")
}
