//! The files under deploy/ and docker-compose.yml. No container engine is needed: each file goes through its own
//! tool's check, and then the real binary runs with the arguments and variables that the file gives it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use rustix::process::{Signal, geteuid};
use serde_json::{Value, json};

use crate::harness::{Database, Postgres, Server, assert_has, path, tool, wait_for};
use crate::programs::Background;

const BINARY: &str = env!("CARGO_BIN_EXE_tracedock");
const TOKEN: &str = "a-token-for-this-test-only";
const PASSWORD: &str = "needs:escaping@in/a#url";

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}\n{stdout}{stderr}");
    stdout
}

fn strings(array: &Value) -> impl Iterator<Item = &str> {
    array.as_array().unwrap().iter().map(|item| item.as_str().unwrap())
}

fn after<'a>(text: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| line.strip_prefix(start))
}

fn dockerfile() -> String {
    std::fs::read_to_string(path("deploy/Dockerfile")).unwrap()
}

/// The image's variables, with its volume in the database's folder.
fn image_variables(database: &Database) -> Vec<(String, String)> {
    let dockerfile = dockerfile();
    let volume = after(&dockerfile, "VOLUME ").next().unwrap();
    let folder = database.folder.path().to_str().unwrap();
    let variables = after(&dockerfile, "ENV ").map(|variable| variable.split_once('=').unwrap());
    variables.map(|(name, value)| (name.to_owned(), value.replace(volume, folder))).collect()
}

/// The JSON array in the Dockerfile's first line that starts like this.
fn image_arguments(start: &str) -> Value {
    let dockerfile = dockerfile();
    let line = after(&dockerfile, start).next().unwrap();
    serde_json::from_str(&line[line.find('[').unwrap()..]).unwrap()
}

/// Starts it on loopback, has it do its main job for the token's holder alone, and runs `then` before it stops.
fn check_serves(command: &mut Command, then: impl FnOnce(&Server)) {
    command.env("TRACEDOCK_SQL_LISTEN", "127.0.0.1:0");
    let (mut server, _) = Server::spawn(command.env("TRACEDOCK_LISTEN", "127.0.0.1:0"));
    let admin = server.with_token(TOKEN);
    let session = admin.upload(std::fs::read(path("examples/trace.json")).unwrap());
    assert!(!admin.items(&format!("{session}/stats")).is_empty());
    assert_eq!(server.fetch(&session).status, 401);
    then(&server);
    assert!(server.stop(Signal::TERM).success());
}

#[test]
fn the_image_s_settings_listen_everywhere_only_with_a_token_and_stay_closed_without_one() {
    tool(&["apt", "curl", "iproute2"]);
    let database = Database::sqlite();
    let variables = image_variables(&database);
    // In a network namespace of its own, 0.0.0.0 is only that namespace's loopback.
    let is_root = geteuid().is_root();
    let serve = || {
        let mut command = Command::new("unshare");
        command.args((!is_root).then_some("--map-root-user")).args(["--net", "sh", "-c"]);
        command.args([r#"ip link set lo up && exec "$@""#, "sh", BINARY]).args(strings(&image_arguments("CMD ")));
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").envs(variables.clone());
        command
    };
    let refusal = String::from_utf8(serve().output().unwrap().stderr).unwrap();
    let remedy = after(&refusal, "  tracedock ").next().unwrap_or_else(|| panic!("{refusal}"));
    let token = output_of(Server::command().args(remedy.split(' ')));

    let (mut server, _) = Server::spawn(&mut serve());
    assert_eq!(server.url, format!("http://0.0.0.0:{}", after(&dockerfile(), "EXPOSE ").next().unwrap()));
    let inside = |program: &str| {
        let mut command = Command::new("nsenter");
        command.env_clear().env("PATH", "/usr/bin:/bin").args(["--net", "--target", &server.pid().to_string()]);
        command.args(if is_root { &[][..] } else { &["--user", "--preserve-credentials"] }).arg(program);
        command
    };
    let status = |token: &str| {
        let mut curl = inside("curl");
        curl.args(["-so", "/dev/null", "-w", "%{http_code}", "-u", &format!(":{}", token.trim())]);
        output_of(curl.arg("http://127.0.0.1:8470/api/v1/sessions"))
    };
    assert_eq!(output_of(inside(BINARY).args(strings(&image_arguments("HEALTHCHECK ")).skip(1))), "ready\n");
    assert_eq!([status(&token), status("")], ["200", "401"]);
    // This is more than revoking does, and would open a server on loopback.
    let url = format!("sqlite://{}", database.folder.path().join("tracedock.db").display());
    let database = Database { url, ..database };
    database.sql("DELETE FROM tokens");
    wait_for("the token to stop", || (status(&token) == "401").then_some(()));
    assert_eq!(status(""), "401");
    assert!(server.stop(Signal::TERM).success());
}

#[test]
fn compose_has_no_default_secret_and_its_settings_run_on_a_postgres_that_wants_the_password() {
    let compose = tool(&["conda", "docker-compose", "docker-compose"]);
    let config = |variables: &[(&str, &str)]| {
        let mut command = Command::new(&compose);
        command.current_dir(path("")).env_clear().envs(variables.iter().copied());
        command.args(["--env-file", "/dev/null", "--profile", "monitoring", "config", "--format", "json"]);
        command
    };
    let secrets = [("POSTGRES_PASSWORD", PASSWORD), ("TRACEDOCK_ADMIN_TOKEN", TOKEN)];
    for (given, missing) in [(0, 1), (1, 0)] {
        let refusal = config(&[secrets[given]]).output().unwrap();
        assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains(secrets[missing].0));
    }
    let services = serde_json::from_str::<Value>(&output_of(&mut config(&secrets))).unwrap()["services"].take();
    for (name, service) in services.as_object().unwrap() {
        assert!(service["healthcheck"]["test"].is_array(), "{name}");
        assert!(service["ports"].as_array().into_iter().flatten().all(|port| port["host_ip"] == "127.0.0.1"), "{name}");
        for mount in service["volumes"].as_array().unwrap().iter().filter(|mount| mount["type"] == "bind") {
            assert!(std::fs::exists(mount["source"].as_str().unwrap()).unwrap(), "{mount}");
        }
    }
    let variables = |service: &str| {
        let variables = services[service]["environment"].as_object().unwrap().iter();
        variables.map(|(name, value)| (name, value.as_str().unwrap()))
    };
    let sources = std::fs::read_to_string(path("deploy/grafana/provisioning/datasources/tracedock.yml")).unwrap();
    let sql_address = services["tracedock"]["environment"]["TRACEDOCK_SQL_LISTEN"].as_str().unwrap();
    assert!(sources.contains(&format!("url: {}\n", sql_address.replace("0.0.0.0", "tracedock"))));
    let entrypoint: Vec<_> = strings(&services["grafana"]["entrypoint"]).map(|word| word.replace("$$", "$")).collect();
    let grafana = Command::new(&entrypoint[0]).args(&entrypoint[1..]).envs(variables("grafana")).output().unwrap();
    assert!(String::from_utf8_lossy(&grafana.stderr).contains("put GRAFANA_PASSWORD in .env"));

    let (_postgres, address, database) = postgres_like_the_image(&services["postgres"]["environment"]);
    let mut command = Server::command();
    command.args(strings(&image_arguments("CMD "))).envs(image_variables(&database));
    command.envs(variables("tracedock").map(|(name, value)| (name, value.replace("postgres:5432", &address))));
    check_serves(&mut command, |server| {
        let health = strings(&services["tracedock"]["healthcheck"]["test"]).skip(2);
        output_of(Server::command().args(health).env("TRACEDOCK_URL", &server.url));
    });
}

/// Has the user, the password and the database that these variables name. Also gives its address, and a folder.
fn postgres_like_the_image(variables: &Value) -> (Postgres, String, Database) {
    let [user, password, name] =
        ["POSTGRES_USER", "POSTGRES_PASSWORD", "POSTGRES_DB"].map(|name| variables[name].as_str().unwrap());
    let mut postgres = Postgres::start();
    let database = postgres.database();
    database.sql(&format!("CREATE ROLE {user} LOGIN PASSWORD '{password}'"));
    database.sql(&format!("CREATE DATABASE {name} OWNER {user}"));
    let rules = database.folder.path().join("pg_hba.conf");
    std::fs::write(&rules, "host all all 127.0.0.1/32 scram-sha-256\n").unwrap();
    std::fs::set_permissions(database.folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    database.sql(&format!("ALTER SYSTEM SET hba_file = '{}'", rules.display()));
    postgres.control("stop");
    postgres.control("start");
    let address = database.url.split(['@', '/']).nth(3).unwrap().to_owned();
    (postgres, address, database)
}

#[test]
fn the_systemd_unit_is_valid_and_confined_and_its_settings_run() {
    tool(&["apt", "systemd"]);
    let database = Database::sqlite();
    let unit = std::fs::read_to_string(path("deploy/tracedock.service")).unwrap();
    let folder = database.folder.path().to_str().unwrap();
    let unit = unit.replace("/usr/local/bin/tracedock", BINARY).replace("/var/lib/tracedock", folder);
    let file = database.folder.path().join("tracedock.service");
    std::fs::write(&file, &unit).unwrap();

    // A line that it does not understand is only a warning.
    let verified = Command::new("systemd-analyze").arg("verify").arg(&file).output().unwrap();
    let warnings = String::from_utf8_lossy(&verified.stderr);
    assert!(verified.status.success() && !warnings.contains("tracedock"), "{warnings}");
    output_of(Command::new("systemd-analyze").args(["security", "--offline=true", "--threshold=20"]).arg(&file));

    let mut command = Server::command();
    command.args(after(&unit, "ExecStart=").next().unwrap().strip_prefix(BINARY).unwrap().split_whitespace());
    command.envs(after(&unit, "Environment=").map(|variable| variable.split_once('=').unwrap()));
    check_serves(command.env("TRACEDOCK_ADMIN_TOKEN", TOKEN), |_| {});
    assert!(database.folder.path().join("tracedock.db").exists());
}

#[test]
fn the_kubernetes_manifests_match_the_schemas_and_their_settings_run() {
    let tools = tool(&["python", "kubernetes"]).join("bin");
    let manifests = path("deploy/kubernetes.yaml");
    let mut validate = Command::new(tools.join("kubernetes-validate"));
    let verdicts = output_of(validate.args(["--strict", "--kubernetes-version", "1.30"]).arg(&manifests));
    assert_eq!(verdicts.matches(" passed ").count(), 3, "{verdicts}");

    let first_as_json = "import json, sys, yaml; json.dump(next(yaml.safe_load_all(open(sys.argv[1]))), sys.stdout)";
    let deployment = output_of(Command::new(tools.join("python")).args(["-c", first_as_json]).arg(&manifests));
    let container = &serde_json::from_str::<Value>(&deployment).unwrap()["spec"]["template"]["spec"]["containers"][0];
    assert_has(container, json!({"image": concat!("tracedock:", env!("CARGO_PKG_VERSION"))}));

    let database = Database::postgres();
    let secret = json!({"database": database.url, "admin-token": TOKEN});
    let mut command = Server::command();
    command.args(strings(&container["args"])).envs(image_variables(&database));
    for variable in container["env"].as_array().unwrap() {
        let key = variable["valueFrom"]["secretKeyRef"]["key"].as_str().unwrap();
        command.env(variable["name"].as_str().unwrap(), secret[key].as_str().unwrap());
    }
    check_serves(&mut command, |server| {
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            // The kubelet names the pod by its address.
            let request = server.request("GET", container[probe]["httpGet"]["path"].as_str().unwrap());
            assert_eq!(request.header("host", "pod.example:8470").send().unwrap().status(), 200, "{probe}");
        }
    });
}

#[test]
fn the_documented_nginx_settings_carry_large_uploads_pipes_and_tokens_under_a_prefix() {
    tool(&["apt", "nginx", "curl"]);
    let database = Database::sqlite();
    let server = Server::start(&database, &["--path-prefix", "/tracedock", "--admin-token", TOKEN]);
    let page = std::fs::read_to_string(path("docs/operations.md")).unwrap();
    let location = page.split("```").find_map(|block| block.strip_prefix("nginx")).unwrap();
    let location = location.replace("http://127.0.0.1:8470", &server.url);
    let folder = database.folder.path();
    let socket = folder.join("nginx.socket");
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let settings = format!(
        "daemon off; master_process off; pid pid; events {{}} \
         http {{ access_log off; {} server {{ listen unix:{}; {location} }} }}",
        folders.concat(),
        socket.display()
    );
    std::fs::write(folder.join("nginx.conf"), settings).unwrap();
    let mut nginx = Command::new("/usr/sbin/nginx");
    let _nginx = Background(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder).spawn().unwrap());
    wait_for("nginx", || UnixStream::connect(&socket).ok());

    let mut curl = Command::new("curl");
    curl.args(["-sSi", "--noproxy", "*", "-u", &format!(":{TOKEN}"), "-T", "-", "--unix-socket"]).arg(&socket);
    curl.arg("http://traces.example/tracedock/api/v1/uploads").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut curl = curl.spawn().unwrap();
    let mut pipe = curl.stdin.take().unwrap();
    // More than nginx takes by default.
    let span = format!(r#"{{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":2}}{}"#, " ".repeat(10_000));
    write!(pipe, "[{}", format!("{span},").repeat(200)).unwrap();
    wait_for("a session, while the pipe is open", || server.with_token(TOKEN).items("sessions").pop());
    write!(pipe, "{span}]").unwrap();
    drop(pipe);
    let answer = String::from_utf8(curl.wait_with_output().unwrap().stdout).unwrap().to_lowercase();
    assert!(
        answer.contains("location: /tracedock/api/v1/sessions/") && answer.contains(r#""state":"complete""#),
        "{answer}"
    );
}
