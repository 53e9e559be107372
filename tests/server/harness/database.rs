use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;

/// Runs `test` with an empty database of each kind.
pub fn on_both_databases(test: impl Fn(&Database)) {
    for make in [Database::sqlite, Database::postgres] {
        let database = make();
        println!("--- on {}", database.url);
        test(&database);
    }
}

/// A throw-away Postgres. It goes when this is dropped or the process ends, since that closes its standard input.
pub struct Postgres {
    script: Child,
    answers: BufReader<ChildStdout>,
    pub url: String,
}

impl Postgres {
    pub fn start() -> Self {
        // The tests kill processes and never the machine, so what reached the kernel is safe.
        let mut command = Command::new(super::path("scripts/postgres"));
        let mut script = command.arg("fsync=off").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut postgres = Self { answers: BufReader::new(script.stdout.take().unwrap()), script, url: String::new() };
        postgres.url = postgres.answer();
        postgres
    }

    /// One of the commands that `scripts/postgres` lists.
    pub fn control(&mut self, command: &str) {
        writeln!(self.script.stdin.as_ref().unwrap(), "{command}").unwrap();
        assert_eq!(self.answer(), "ok");
    }

    /// `HOST:PORT`.
    pub fn address(&self) -> String {
        self.url.rsplit('@').next().unwrap().to_owned()
    }

    pub fn database(&self) -> Database {
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        count(&format!("{}/postgres", self.url), &format!("CREATE DATABASE {name}"));
        Database { url: format!("{}/{name}", self.url), folder: TempDir::new().unwrap() }
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        assert!(self.answers.read_line(&mut line).unwrap() > 0, "scripts/postgres failed");
        line.trim().to_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.script.wait().unwrap();
    }
}

pub struct Database {
    pub url: String,
    /// Holds the SQLite file, and is there for a test's own files too.
    pub folder: TempDir,
}

impl Database {
    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { url: format!("sqlite://{}", folder.path().join("test.db").display()), folder }
    }

    pub fn postgres() -> Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        SHARED.database()
    }

    pub fn sqlite_file(&self) -> Option<PathBuf> {
        self.url.strip_prefix("sqlite://").map(PathBuf::from)
    }

    /// The same Postgres database, reached at another `HOST:PORT`.
    pub fn at(&self, address: &str) -> Self {
        let name = self.url.rsplit('/').next().unwrap();
        Self { url: format!("postgres://postgres@{address}/{name}"), folder: TempDir::new().unwrap() }
    }

    /// Makes a token with `tracedock token create`.
    pub fn token(&self, name: &str, scopes: &str) -> String {
        self.token_in(name, scopes, &[])
    }

    /// With no projects it has all.
    pub fn token_in(&self, name: &str, scopes: &str, projects: &[&str]) -> String {
        let arguments = ["token", "create", "--database", &self.url, "--name", name, "--scope", scopes];
        let projects = projects.iter().flat_map(|project| ["--project", project]);
        let output = super::Server::command().args(arguments).args(projects).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().strip_suffix('\n').unwrap().to_owned()
    }

    /// Runs a command that takes `--database`. Gives whether it succeeded, and all that it printed.
    pub fn run(&self, arguments: &[&str]) -> (bool, String) {
        let output = super::Server::command().args(arguments).args(["--database", &self.url]).output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// Asserts that the command fails and prints `mention`.
    #[track_caller]
    pub fn expect_failure(&self, arguments: &[&str], mention: &str) {
        let (succeeded, printed) = self.run(arguments);
        assert!(!succeeded && printed.contains(mention), "{printed}");
    }

    #[track_caller]
    pub fn expect_success(&self, arguments: &[&str]) -> String {
        let (succeeded, printed) = self.run(arguments);
        assert!(succeeded, "{printed}");
        printed
    }

    /// Runs one statement behind the server's back. Gives the first column of its first row, or 0 if it has no rows.
    pub fn sql(&self, sql: &str) -> i64 {
        count(&self.url, sql)
    }

    /// Does `work` while a connection to Postgres holds the locks that `sql` takes.
    pub fn holding<T>(&self, sql: &str, work: impl FnOnce() -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut holder = runtime.block_on(PgConnection::connect(&self.url)).unwrap();
        runtime.block_on(sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut holder)).unwrap();
        let result = work();
        runtime.block_on(holder.close()).unwrap();
        result
    }

    /// Waits until a connection to Postgres meets a condition on `pg_stat_activity`.
    #[track_caller]
    pub fn wait_for_backend(&self, condition: &str) {
        let sql = format!("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND {condition}");
        super::wait_for(condition, || (self.sql(&sql) > 0).then_some(()));
    }
}

fn count(url: &str, sql: &str) -> i64 {
    macro_rules! run {
        ($connection:ty) => {{
            let mut connection = <$connection>::connect(url).await.unwrap();
            let number = sqlx::query_scalar(AssertSqlSafe(sql)).fetch_optional(&mut connection).await.unwrap();
            connection.close().await.unwrap();
            number.unwrap_or(0)
        }};
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { if url.starts_with("sqlite") { run!(SqliteConnection) } else { run!(PgConnection) } })
}
