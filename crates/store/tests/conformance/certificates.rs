//! Serves each kind of certificate from the real server, and compares the store with `psql`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::database::{TestDatabase, open_store};

/// Follows "Creating Certificates" in PostgreSQL's manual. Writes NAME.crt, with the intermediates
/// appended, for the one key server.key.
const CREATE_CERTIFICATES: &str = r#"
    set -e
    openssl genpkey -algorithm RSA -out server.key
    # OpenSSL 3.2 and later default to version 3.
    v1=$(openssl x509 -help 2>&1 | grep -o -e -x509v1 || true)
    sign_certificate() { # name, common name, key, issuer, extensions, days
        [ -e "$3.key" ] || openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$3.key"
        if [ "$1" = "$4" ]; then issuer="-signkey $3.key"; else issuer="-CA $4.crt -CAkey $4.key"; fi
        if [ -n "$5" ]; then printf "$5\n" >extensions; options="-extfile extensions"; else options=$v1; fi
        openssl req -new -key "$3.key" -subj "/CN=$2" |
            openssl x509 -req -days "${6:-2}" $issuer $options -out "$1.crt"
        [ "$1" = "$4" ] || [ "$4" = root ] || cat "$4.crt" >>"$1.crt"
    }
    ca='basicConstraints=critical,CA:TRUE'
    sign_certificate root root root root "$ca"
    sign_certificate untrusted root untrusted untrusted "$ca"
    sign_certificate intermediate intermediate intermediate root "$ca"
    sign_certificate not-ca not-ca not-ca root ''
    sign_certificate self-signed localhost server self-signed "$ca"
    sign_certificate version-1 localhost server root ''
    sign_certificate chain localhost server intermediate ''
    sign_certificate common-name localhost server root 'basicConstraints=CA:FALSE'
    sign_certificate address 127.0.0.1 server root ''
    sign_certificate other-alternative-name localhost server root 'subjectAltName=DNS:db.example.com'
    sign_certificate expired localhost server root '' -1
    sign_certificate by-untrusted localhost server untrusted ''
    sign_certificate by-leaf localhost server not-ca ''
    chown -R postgres: .
"#;

/// The certificate, its sslrootcert, and whether `verify-full` accepts it for `localhost`.
const CASES: [(&str, &str, bool); 10] = [
    ("self-signed", "self-signed", true),
    ("version-1", "root", true),
    ("chain", "root", true),
    ("common-name", "root", true),
    ("address", "root", false),
    ("other-alternative-name", "root", false),
    ("expired", "root", false),
    ("by-untrusted", "root", false),
    ("by-leaf", "root", false),
    ("version-1", "untrusted", false),
];

async fn configure_server(database: &TestDatabase, directory: &Path, name: &str, protocol: &str) {
    let (admin, directory) = (database.connect_admin().await, directory.display());
    for setting in [
        format!("ssl_cert_file = '{directory}/{name}.crt'"),
        format!("ssl_key_file = '{directory}/server.key'"),
        format!("ssl_max_protocol_version = '{protocol}'"),
    ] {
        admin.batch_execute(&format!("ALTER SYSTEM SET {setting}")).await.unwrap();
    }
    reload_configuration(database).await;
}

/// Returns once new connections have the new configuration.
async fn reload_configuration(database: &TestDatabase) {
    let get_load_time = async || -> String {
        let admin = database.connect_admin().await;
        admin.query_one("SELECT pg_conf_load_time()::text", &[]).await.unwrap().get(0)
    };
    let previous_time = get_load_time().await;
    database.connect_admin().await.batch_execute("SELECT pg_reload_conf()").await.unwrap();
    while get_load_time().await == previous_time {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn store_accepts_same_certificates_as_psql() {
    let directory = tempfile::tempdir().unwrap();
    let mut script = Command::new("sh");
    let output = script.args(["-c", CREATE_CERTIFICATES]).current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let mut database = TestDatabase::create().await;
    let _server_guard = database.lock_server().await;
    let mut differences = Vec::new();
    for (index, (name, root, is_valid)) in CASES.into_iter().enumerate() {
        configure_server(&database, directory.path(), name, ["TLSv1.3", "TLSv1.2"][index % 2])
            .await;
        let root = format!("sslrootcert={}/{root}.crt", directory.path().display());
        for (host, query, expected) in [
            ("localhost", "sslmode=require".into(), Some(true)),
            ("localhost", format!("sslmode=verify-full&{root}"), Some(is_valid)),
            ("localhost", format!("sslmode=verify-ca&{root}"), None),
            ("127.0.0.1", format!("sslmode=verify-full&{root}"), Some(name == "address")),
        ] {
            let url = database.build_url(&query).replace("127.0.0.1", host);
            let psql = Command::new("psql").args([&url, "-Xc", "SELECT"]).output().unwrap();
            let (psql_result, error) = (psql.status.success(), open_store(&url).await.err());
            if psql_result != error.is_none() || expected.is_some_and(|it| it != psql_result) {
                differences.push(format!("{name}, {host}, {query}: psql {psql_result}, {error:?}"));
            }
        }
    }

    database.connect_admin().await.batch_execute("ALTER SYSTEM RESET ALL").await.unwrap();
    reload_configuration(&database).await;
    assert!(differences.is_empty(), "{differences:#?}");
}
