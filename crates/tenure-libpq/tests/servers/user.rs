//! Someone with a home folder and an environment, who tries a string with both this crate and `psql`.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;
use tenure_libpq::{ConnectError, ConnectErrorKind, Connection, Target};
use tokio_postgres::SimpleQueryMessage;

/// Long enough that a busy machine never decides a test.
pub const LIMIT: Duration = Duration::from_secs(60);

pub struct User {
    home: TempDir,
    variables: HashMap<String, String>,
    question: &'static str,
}

impl User {
    /// `question` is the query whose answer tells one connection from another.
    pub fn asking(question: &'static str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().display().to_string();
        let mut user = Self { home, variables: HashMap::new(), question };
        user.set("HOME", &path).set("PGCONNECT_TIMEOUT", &LIMIT.as_secs().to_string());
        user
    }

    pub fn set(&mut self, variable: &str, value: &str) -> &mut Self {
        self.variables.insert(variable.to_owned(), value.to_owned());
        self
    }

    pub fn path(&self, file: &str) -> String {
        self.home.path().join(file).display().to_string()
    }

    /// Writes a private file in the home folder, and returns its path.
    pub fn write(&self, file: &str, contents: &str) -> String {
        fs::create_dir_all(self.path(".postgresql")).unwrap();
        fs::write(self.path(file), contents).unwrap();
        self.chmod(file, 0o600);
        self.path(file)
    }

    pub fn chmod(&self, file: &str, mode: u32) {
        fs::set_permissions(self.path(file), Permissions::from_mode(mode)).unwrap();
    }

    pub fn openssl(&self, arguments: &str) {
        let output = Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(&self.home)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn target(&self, text: &str) -> Target {
        Target::parse_with(text, |name| self.variables.get(name).cloned()).unwrap()
    }

    pub fn ask(&self, target: &Target) -> Result<String, ConnectError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { Ok(answer(&target.connect(drop).await?, self.question).await) })
    }

    pub fn ask_psql(&self, text: &str) -> Result<String, String> {
        let mut psql = Command::new(tenure_lab::program_folder().unwrap().join("psql"));
        let output = psql
            .env_clear()
            .envs(&self.variables)
            .args(["-XAtw", "-c", self.question, "-d", text])
            .output()
            .unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Asserts that both clients connect and get this answer.
    #[track_caller]
    pub fn both_get(&self, text: &str, expected: &str) {
        assert_eq!(self.ask_psql(text).as_deref(), Ok(expected), "psql, with {text}");
        assert_eq!(
            self.ask(&self.target(text)).map_err(|error| error.to_string()).as_deref(),
            Ok(expected),
            "{text}"
        );
    }

    /// Asserts that neither client connects, and returns this crate's message.
    #[track_caller]
    pub fn both_fail(&self, text: &str, kind: ConnectErrorKind) -> String {
        self.ask_psql(text).expect_err(text);
        self.fails(text, kind)
    }

    /// Asserts that this crate does not connect, and returns its message.
    #[track_caller]
    pub fn fails(&self, text: &str, kind: ConnectErrorKind) -> String {
        let error = self.ask(&self.target(text)).expect_err(text);
        assert_eq!(error.kind(), kind, "{text}: {error}");
        assert_eq!(error.to_string().lines().count(), 1);
        println!("{error}");
        error.to_string()
    }
}

pub async fn answer(connection: &Connection, question: &str) -> String {
    let first_value = |message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    };
    connection.simple_query(question).await.unwrap().into_iter().find_map(first_value).unwrap()
}
