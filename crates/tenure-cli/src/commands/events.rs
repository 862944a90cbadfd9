//! `events`.

use futures_util::StreamExt;
use tenure::Escaped;
use tenure::node::Entry;

use crate::failure::{self, Result};
use crate::settings::Settings;
use crate::{log, output};

pub async fn events(settings: &Settings, count: u32, follow: bool) -> Result<u8> {
    let controller = settings.open().await?.controller()?;
    // The last event is where following starts, even when none is to be shown.
    let past = controller.events(count.max(1)).await?;
    let shown = if count == 0 { &[] } else { &past[..] };
    if settings.json && !follow {
        return output::json(&shown).and(Ok(failure::DONE));
    }
    if past.is_empty() {
        log::hint("there are no events yet; they begin with the first `tenure serve`");
    }
    shown.iter().try_for_each(|entry| print(settings, entry))?;
    if follow {
        let mut entries = controller.follow_events(past.last().map_or(0, |entry| entry.id));
        while let Some(entry) = entries.next().await {
            match entry {
                Ok(entry) => print(settings, &entry)?,
                Err(error) => log::warn(format!("{error}; trying again")),
            }
        }
    }
    Ok(failure::DONE)
}

fn print(settings: &Settings, entry: &Entry) -> Result<()> {
    if settings.json {
        output::json(entry)
    } else {
        output::line(format!("{} {}", entry.ts, Escaped(&entry.text)))
    }
}
