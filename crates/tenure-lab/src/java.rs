//! Command lines for Java programs.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use crate::tools::tool;

static FULL_SPEED: AtomicBool = AtomicBool::new(false);

/// From now on, Java programs get the optimising compiler, as a benchmark needs. They start slower.
pub fn run_java_at_full_speed() {
    FULL_SPEED.store(true, Ordering::Relaxed);
}

/// The arguments of `java`, up to the main class.
pub(crate) fn arguments(heap_mb: u32, class_path: &str, main_class: &str) -> Vec<String> {
    let level = if FULL_SPEED.load(Ordering::Relaxed) { 4 } else { 1 };
    let options = format!(
        "-Xmx{heap_mb}m -XX:TieredStopAtLevel={level} -XX:+UseSerialGC -XX:-UsePerfData -Dfile.encoding=UTF-8 -cp"
    );
    options.split(' ').chain([class_path, main_class]).map(String::from).collect()
}

/// The libraries and classes of an installed Maven project.
pub(crate) fn class_path(part: &str) -> Result<String> {
    Ok(format!("{0}/classes:{0}/lib/*", tool(part)?.display()))
}
