//! First use, and users who may not create anything.

use futures_util::future::join_all;
use tenure::StoreErrorKind::{Config, Damaged};
use tenure::{Name, Store};
use tenure_lab::{
    PASSWORD, Relay, database_name, mysql, shared_mysql_admin_url, shared_mysql_database,
};

use super::Client;
use crate::fence_sql::Session;
use crate::support::{acquire, assert_fails, commit, join, open, put, records, renews, steady};

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn twenty_first_starts_race_and_a_current_store_sees_no_ddl() {
    let url = shared_mysql_database();
    let members = join_all((0..20).map(|_| join(&url, "racer", steady()))).await;
    drop(acquire(&members[0], "x").await);
    assert_eq!(mysql(&url, "SELECT epoch FROM tenure_basis").unwrap(), "0");

    let relay = Relay::for_url(&url).unwrap();
    relay.stall_next(b"CREATE");
    let late = join(&(relay.url() + "?ssl-mode=DISABLED"), "late", steady()).await;
    drop(acquire(&late, "y").await);
    assert_eq!(relay.stalled(), 0);
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_set_up_that_was_cut_off_is_finished_by_the_next() {
    let script = Store::mysql_schema(None);
    for last in ["tenure_numbers", "tenure_claim", "tenure_format"] {
        let url = shared_mysql_database();
        let cut = script.find(&format!("IF NOT EXISTS {last}")).unwrap();
        mysql(&url, &script[..script[..cut].rfind("//").unwrap() + 2]).unwrap();
        let member = join(&url, "a", steady()).await;
        let token = acquire(&member, "x").await.token();
        assert!(acquire(&member, "y").await.token() > token, "cut before {last}");
    }
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn an_administrator_sets_up_for_users_with_the_least_rights() {
    let owner = shared_mysql_database();
    let (admin, database) = (shared_mysql_admin_url(&owner), database_name(&owner));
    let [runner, fencer] = ["runs", "fences"].map(|it| format!("{database}{it}"));
    let url_of = |user: &str| owner.replacen(database, user, 1);
    for user in [&runner, &fencer] {
        let sql = format!(
            "CREATE TABLE IF NOT EXISTS work (n INT); CREATE USER {user} IDENTIFIED BY '{PASSWORD}';
            GRANT INSERT ON work TO {user}"
        );
        mysql(&admin, &sql).unwrap();
    }
    assert_fails(Store::open(&url_of(&runner)).await, Config, "tenure store schema --mysql");

    let script = Store::mysql_schema(Some(&Name::new(format!("{runner}@%")).unwrap()));
    mysql(&admin, &script).unwrap();
    let member = join(&url_of(&runner), "a", steady()).await;
    let guard = acquire(&member, "x").await;
    mysql(&admin, &format!("{script}\nGRANT EXECUTE ON PROCEDURE tenure_fence TO {fencer}"))
        .unwrap();
    let app = Client::connect(&url_of(&fencer)).await;
    app.run("BEGIN").await;
    assert!(app.passes("x", guard.token()).await, "running the script again changed something");
    assert!(app.attempt("SELECT * FROM tenure_leases").await.is_err());
    assert_fails(Store::open(&url_of(&fencer)).await, Config, "tenure store schema --mysql");
    app.run("COMMIT").await;

    renews(&guard).await;
    let cluster = open(&url_of(&runner)).await;
    commit(&cluster, vec![put("k", "v")]).await;
    assert_eq!((records(&cluster, "").await.len(), cluster.leases().await.unwrap().len()), (1, 1));
    let heir = cluster.join("b", steady()).await.unwrap();
    let _next = tokio::join!(acquire(&heir, "x"), async { member.leave().await.unwrap() });
    cluster.store().restored().await.unwrap();

    mysql(&admin, &format!("REVOKE EXECUTE ON PROCEDURE tenure_list FROM {runner}")).unwrap();
    assert_fails(cluster.leases().await, Config, "prints the grants");
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn other_tables_and_other_formats_are_left_alone() {
    let url = shared_mysql_database();
    mysql(&url, "CREATE TABLE tenure_members (years INT)").unwrap();
    assert_fails(
        Store::open(&url).await,
        Config,
        "'tenure_members' in this database is not Tenure's",
    );
    assert_eq!(mysql(&url, "SHOW TABLES; DROP TABLE tenure_members").unwrap(), "tenure_members");

    let cluster = open(&url).await;
    mysql(&url, "UPDATE tenure_basis SET format = 99").unwrap();
    assert_fails(cluster.leases().await, Config, "format 99");
    assert_fails(Store::open(&url).await, Config, "format 99");
    mysql(&url, "DROP PROCEDURE tenure_format").unwrap();
    assert_fails(Store::open(&url).await, Config, "format 99");
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn damage_is_named() {
    let url = shared_mysql_database();
    let member = join(&url, "a", steady()).await;
    let _guard = acquire(&member, "x").await;
    for (damage, words) in [
        ("UPDATE tenure_leases SET token = -1", "token in tenure_leases"),
        ("UPDATE tenure_members SET profile = '{'", "tenure_members"),
        ("DROP TABLE tenure_standbys", "tenure_standbys"),
        ("DELETE FROM tenure_basis", "tenure_basis"),
    ] {
        mysql(&url, damage).unwrap();
        assert_fails(member.cluster().leases().await, Damaged, words);
    }
}
