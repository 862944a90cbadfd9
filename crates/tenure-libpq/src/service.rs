//! Service files: named groups of options in `pg_service.conf`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::ParseError;
use crate::options::{Environment, Options, in_home, known};

/// libpq has one of these compiled in: Debian's, Red Hat's or that of a build from source.
const SYSTEM_FOLDERS: [&str; 3] =
    ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/usr/local/pgsql/etc"];

/// Adds the options of the chosen service, if any, from the first file that defines it.
pub(crate) fn fill(options: &mut Options, env: Environment) -> Result<(), ParseError> {
    let Some(service) = options.raw("service").map(str::to_owned).or_else(|| env("PGSERVICE"))
    else {
        return Ok(());
    };
    let named_file = env("PGSERVICEFILE").map(PathBuf::from);
    let user_file = named_file.clone().or_else(|| in_home(env, ".pg_service.conf"));
    let folders = env("PGSYSCONFDIR")
        .map_or_else(|| SYSTEM_FOLDERS.map(String::from).to_vec(), |folder| vec![folder]);

    for file in user_file
        .into_iter()
        .chain(folders.iter().map(|folder| Path::new(folder).join("pg_service.conf")))
    {
        let text = match fs::read_to_string(&file) {
            Ok(text) => text,
            Err(error) if is_out_of_reach(&file, &error) && Some(&file) != named_file.as_ref() => {
                continue;
            }
            Err(error) => {
                return Err(ParseError::new(format!(
                    "cannot read service file {}: {error}",
                    file.display()
                )));
            }
        };
        if fill_from_text(options, &service, &text, &file)? {
            return Ok(());
        }
    }
    Err(ParseError::new(format!(
        "no service file defines \"{service}\"; check ~/.pg_service.conf or PGSERVICEFILE"
    )))
}

fn is_out_of_reach(file: &Path, error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || !file.exists()
}

/// Returns whether the text defines the service.
fn fill_from_text(
    options: &mut Options,
    service: &str,
    text: &str,
    file: &Path,
) -> Result<bool, ParseError> {
    let heading = format!("[{service}]");
    let mut lines = (1..).zip(text.lines().map(str::trim));
    if !lines.any(|(_, line)| line.starts_with(&heading)) {
        return Ok(false);
    }
    for (number, line) in lines.take_while(|(_, line)| !line.starts_with('[')) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let refuse = |reason: &str| {
            ParseError::new(format!("line {number} of {}: {reason}", file.display()))
        };
        let (name, value) = line.split_once('=').ok_or_else(|| refuse("expected key=value"))?;
        match known(name) {
            Some("service") => return Err(refuse("a service cannot name another service")),
            Some(name) => options.set_default(name, value),
            None => return Err(refuse("unknown option, or a space before the =")),
        }
    }
    Ok(true)
}
