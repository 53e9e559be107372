//! A real SeaweedFS on loopback, as the S3 server of `--blob-store`.

use std::process::{Command, Stdio};

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::tracy::Port;
use crate::harness::{Api, Database, Proxy, Server, tool, wait_for};
use crate::programs::Background;

pub const BUCKET: &str = "profiles";
pub const KEY: &str = "tracedock-test";

pub struct Seaweed {
    _process: Background,
    pub address: String,
    /// The servers reach it through this, so that a test can cut them off.
    pub proxy: Proxy,
    s3: AmazonS3,
    runtime: tokio::runtime::Runtime,
    pub folder: TempDir,
    _ports: Vec<Port>,
}

impl Seaweed {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let identity =
            json!({"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": KEY}], "actions": ["Admin"]});
        std::fs::write(folder.path().join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();
        let mut command = Command::new(tool(&["conda", "weed", "seaweedfs=4.18"]));
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
        command.args(["-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
        command.args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]);
        let mut ports = Vec::new();
        for flag in ["s3", "master", "volume", "filer"]
            .iter()
            .flat_map(|part| ["port", "port.grpc"].map(|port| format!("-{part}.{port}")))
        {
            let port = Port::reserve();
            command.arg(format!("{flag}={}", port.number));
            ports.push(port);
        }
        command.current_dir(folder.path()).env_clear().env("HOME", folder.path());
        let process = Background(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());

        // The filer makes a bucket of each folder under /buckets.
        let make_bucket =
            || Api::new(&format!("http://{}", ports[6].address())).request("POST", &format!("/buckets/{BUCKET}/"));
        // The first request also installs the TLS provider, without which no S3 client can be built.
        drop(make_bucket());
        let address = ports[0].address();
        let s3 = AmazonS3Builder::new().with_endpoint(format!("http://{address}")).with_allow_http(true);
        let s3 = s3.with_access_key_id(KEY).with_secret_access_key(KEY).with_bucket_name(BUCKET);
        let s3 = s3.with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() }).build().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let request = make_bucket();
        let seaweed = Self {
            _process: process,
            proxy: Proxy::start(std::slice::from_ref(&address)),
            address,
            s3,
            runtime,
            folder,
            _ports: ports,
        };
        wait_for("the filer", || request.try_clone().unwrap().send().ok()?.error_for_status().ok());
        wait_for("S3", || seaweed.runtime.block_on(seaweed.s3.put(&"ready".into(), vec![0; 1 << 16].into())).ok());
        seaweed
    }

    /// With explicit credentials and a loopback endpoint, so that nothing looks for a cloud.
    pub fn command(&self, database: &Database, prefix: &str) -> Command {
        let mut command = Server::command();
        command.env_clear().envs([
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", KEY),
            ("AWS_ALLOW_HTTP", "true"),
        ]);
        command.env("AWS_ENDPOINT", format!("http://{}", self.proxy.address)).env("TRACEDOCK_LISTEN", "127.0.0.1:0");
        command.env("TRACEDOCK_DATABASE", &database.url).env("TRACEDOCK_BLOB_STORE", format!("s3://{BUCKET}/{prefix}"));
        command
    }

    pub fn serve(&self, database: &Database, prefix: &str) -> Server {
        Server::spawn(self.command(database, prefix).arg("serve")).0
    }

    #[track_caller]
    pub fn expect(&self, database: &Database, prefix: &str, arguments: &[&str], (succeeds, mention): (bool, &str)) {
        let output = self.command(database, prefix).args(arguments).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() == succeeds && printed.contains(mention), "{printed}");
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let keys = self.s3.list(Some(&prefix.into())).map_ok(|object| object.location.to_string());
        self.runtime.block_on(keys.try_collect()).unwrap()
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        self.runtime.block_on(async { self.s3.get(&key.into()).await?.bytes().await }).unwrap().into()
    }

    pub fn put(&self, key: &str) {
        self.runtime.block_on(self.s3.put(&key.into(), "other bytes".into())).unwrap();
    }
}

pub fn wait_for_export(database: &Database) {
    let waiting = "SELECT count(*) FROM sessions WHERE exported = 0";
    wait_for("the export", || (database.sql(waiting) == 0).then_some(()));
    // A block that was replaced before its turn came stays where it is until it expires.
    let unmoved = "SELECT count(data) FROM blobs JOIN blocks USING (session, seq) WHERE expires_ms IS NULL";
    assert_eq!(database.sql(unmoved), 0);
}
