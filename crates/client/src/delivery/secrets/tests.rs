use super::*;

fn arguments(text: &str) -> Vec<String> {
    text.split('|').map(str::to_owned).collect()
}

#[test]
fn names_are_judged_by_their_words() {
    let secret = "PGPASSWORD DB_PASS MYSQL_PWD AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE GITHUB_TOKEN_2 apiKey --api-key \
        -Djavax.net.ssl.keyStorePassword --pass Authorization X-Auth-Token npm_config__authToken PRIMARY_DB_PASSWORD NO_REPLY_PASSWORD SSHPASS API_KEYS VAULT_SECRET_ID";
    let plain = "PWD OLDPWD PATH SSH_AUTH_SOCK XAUTHORITY GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM --max-tokens --tokenizer \
        --token-file --password-stdin --no-auth --sort-key CACHE_KEY KEYBOARD passed MONKEY --";
    assert_eq!(secret.split(' ').filter(|name| !is_secret_name(name)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(plain.split(' ').filter(|name| is_secret_name(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn text_gives_a_secret_away_by_what_stands_before_it() {
    let secrets = KnownSecrets::default().build();
    for (text, masked) in [
        ("+ deploy --password=a1 --to x", "+ deploy --password=*** --to x"),
        ("deploy --token a1 --api-key 'a b' --pass --to x", "deploy --token *** --api-key '***' --pass --to x"),
        ("export API_KEY=\"a b\"; x", "export API_KEY=\"***\"; x"),
        ("--opts=password=a1", "--opts=password=***"),
        ("GET http://h/p?a=1&access_token=a1&b=2", "GET http://h/p?a=1&access_token=***&b=2"),
        ("at postgres://me:p@ss:w@db:5432/x redis://:a1@h", "at postgres://me:***@db:5432/x redis://:***@h"),
        ("> Authorization: Bearer a1\r\n", "> Authorization: Bearer ***\r\n"),
        (r#"{"token": "a1", "n": 2} {'password':'a1'}"#, r#"{"token": "***", "n": 2} {'password':'***'}"#),
        ("password = a1, password: 12", "password = *** password: ***"),
        ("curl -u me:a1 h", "curl -u me:*** h"),
    ] {
        assert_eq!(secrets.mask_text(text), masked);
    }
    for text in [
        "unexpected token: }",
        "pass: 12",
        "secret::load 3 ms",
        "http://h:80/a@b",
        "date -u +%H:%M",
        "shadow_pass: 1.25 ms",
        "time_per_token=3.1",
        "key = x",
        "the key is x",
    ] {
        assert_eq!(secrets.mask_text(text), text);
    }
}

#[test]
fn a_known_value_is_masked_in_text_wherever_it_stands() {
    let command = arguments("curl|--password|it's é|--secret=a b|--pw|x|-u|abcdef:c d|--passwd|-a1|--jobs|4");
    let mut known = KnownSecrets::default();
    known.add_arguments(&command);
    known.add_variable("DATABASE_URL", "postgres://me:sesame@db/x");
    known.add_variable("A_KEY", "abcdef");
    known.add_variable("B_KEY", "defghi");
    known.add_variable("REQUIRE_AUTH", "true");
    let secrets = known.build();
    assert_eq!(
        secrets.mask_arguments(&command),
        arguments("curl|--password|***|--secret=***|--pw|***|-u|***:***|--passwd|***|--jobs|4")
    );
    assert_eq!(secrets.mask_text("it's é, sesame, abcdefghi, x, true"), "***, ***, ***, x, true");
    assert_eq!(secrets.mask_arguments(&arguments("sh|-c|TOKEN=x ./go")), arguments("sh|-c|TOKEN=*** ./go"));
    assert_eq!([0..5, 5..11].map(|part| secrets.mask_part(b"a sesame b.", part)), ["a ***", "*** b."]);
}

#[test]
fn data_is_masked_only_where_the_secret_can_be_nothing_else() {
    let mut known = KnownSecrets::default();
    known.add_variable("POSTGRES_PASSWORD", "postgres");
    known.add_variable("API_TOKEN", "0a1b2c3d4e5f");
    known.add_variable("CONNECTION", "Server=db;Password=sesame");
    known.add_arguments(&arguments("prog|--password|hunter2|--pass|shadow_cascade_0"));
    let mut data = br#"postgres_main POSTGRES_PASSWORD=postgres <0a1b2c3d4e5f> db;Password=sesame
        --password hunter2 ["--password", "hunter2"] shadow_cascade_0"#
        .to_vec();
    assert!(known.build().mask_data(&mut data));
    let masked = r#"postgres_main POSTGRES_PASSWORD=******** <************> db;Password=******
        --password ******* ["--password", "*******"] shadow_cascade_0"#;
    assert_eq!(String::from_utf8(data).unwrap(), masked);
}

#[test]
fn a_file_is_masked_across_chunks_unless_it_is_compressed() {
    let mut known = KnownSecrets::default();
    known.add_token("0a1b2c3d4e5f");
    let secrets = known.build();
    let read = |contents: &[u8], offset: u64| {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, contents).unwrap();
        let mut file = LocalFile::find(&path).unwrap().remove(0);
        file.offset = offset;
        file.bytes -= offset;
        secrets.mask_file(&mut file).unwrap();
        let mut masked = Vec::new();
        file.contents().read_to_end(&mut masked).unwrap();
        masked
    };
    let text = "x0a1b2c3d4e5f".repeat(200_000);
    assert!(read(text.as_bytes(), 13) == "x************".repeat(199_999).as_bytes());
    assert_eq!(read(b"\x1f\x8b0a1b2c3d4e5f", 0), b"\x1f\x8b0a1b2c3d4e5f");
}
