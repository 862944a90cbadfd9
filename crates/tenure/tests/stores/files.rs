//! Where a SQLite file lives, who shares it, and what is done to it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use tenure::basis::Level;
use tenure::{Loss, Store, StoreErrorKind};
use tenure_lab::Mount;

use crate::guest::Guest;
use crate::support::*;

const USERS: [[&str; 3]; 2] = [
    ["--reuid=61001", "--regid=61001", "--groups=61000"],
    ["--reuid=61002", "--regid=61002", "--groups=61000"],
];

#[tokio::test]
#[ignore = "needs root: run cargo xtask test"]
async fn two_users_share_a_file() {
    Guest::play_if_asked().await;
    for mode in [0o770, 0o2770, 0o777] {
        let store = File::new();
        chown(store.folder.path(), None, Some(61000)).expect("this test needs root");
        fs::set_permissions(store.folder.path(), Permissions::from_mode(mode)).unwrap();
        let start = |user: usize, lease| {
            Guest::start("files::two_users_share_a_file", &USERS[user], &store.url, lease)
        };
        let (mut first, mut second) = (start(0, "x"), start(1, "y"));
        let (token, _) = (first.token(), second.token());
        let mut heir = start(1, "x");
        drop((first, second));
        let next = heir.token();
        assert!(next > token, "folder mode {mode:o}");
        drop(heir);
        assert!(start(0, "x").token() > next, "folder mode {mode:o}");
    }
}

#[tokio::test]
async fn only_a_new_file_in_a_shared_folder_is_opened_to_others() {
    for (folder, existing, opened) in [
        (0o755, false, 0),
        (0o775, false, 0o020),
        (0o777, false, 0o022),
        (0o1777, false, 0),
        (0o777, true, 0),
    ] {
        let store = File::new();
        fs::set_permissions(store.folder.path(), Permissions::from_mode(folder)).unwrap();
        if existing {
            fs::write(&store.path, "").unwrap();
            fs::set_permissions(&store.path, Permissions::from_mode(0o600)).unwrap();
        }
        let _open = open(&store.url).await;
        for file in fs::read_dir(store.folder.path()).unwrap().map(Result::unwrap) {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o022, opened, "{file:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs root and bindfs: run cargo xtask test"]
async fn a_file_system_that_may_be_remote_is_refused() {
    let (mount, local) = (Mount::fuse().unwrap(), File::new());
    let remote = mount.path().join("store.db");
    std::os::unix::fs::symlink(&remote, &local.path).unwrap();
    for url in [&format!("sqlite:{}", remote.display()), &local.url] {
        assert_fails(Store::open(url).await, StoreErrorKind::Config, "this is on FUSE");
    }
    assert_eq!(fs::read_dir(mount.path()).unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs root: run cargo xtask test"]
async fn a_full_disk_is_a_clear_error_and_loses_nothing() {
    let disk = Mount::small_disk(8192).unwrap();
    let url = |file: &str| format!("sqlite:{}", disk.path().join(file).display());
    let member = join(&url("store.db"), "a", steady()).await;
    let (cluster, guard) = (member.cluster(), acquire(&member, "kept").await);
    let findings = cluster.diagnose(steady()).await.unwrap();
    assert!(findings.iter().any(|it| it.check == "space" && it.level == Level::Warning));

    let filler = disk.path().join("filler");
    assert!(fs::write(&filler, vec![1; 8 << 20]).is_err());
    let mut guards = vec![guard];
    let refusal = loop {
        match member.try_acquire(guards.len().to_string()).await {
            Ok(tenure::Attempt::Acquired(guard)) => guards.push(guard),
            other => break other,
        }
    };
    assert_fails(refusal, StoreErrorKind::Refused, "disk is full");
    assert!(failure(Store::open(&url("new.db")).await).to_string().contains("full"));
    assert_eq!(cluster.leases().await.unwrap().len(), guards.len());

    fs::remove_file(filler).unwrap();
    renews(&guards[0]).await;
    for guard in &guards {
        assert!(cluster.check(guard.name(), guard.token()).await.unwrap());
    }
    assert!(acquire(&join(&url("new.db"), "b", steady()).await, "x").await.is_valid());
}

/// Fills `backup` with a copy of `store`.
fn back_up(store: &File, backup: &File) {
    store.connect().execute("VACUUM INTO ?", [backup.path.to_str()]).unwrap();
}

#[tokio::test]
async fn a_file_is_replaced_by_a_copy_under_its_holder() {
    let (store, backup, aside) = (File::new(), File::new(), File::new());
    let holder = join(&store.url, "holder", brief()).await;
    let recorded = acquire(&holder, "recorded").await;
    let stale = recorded.token();
    back_up(&store, &backup);
    drop(recorded);
    let old = acquire(&holder, "forgotten").await;
    fs::rename(store.folder.path(), aside.folder.path()).unwrap();
    fs::rename(backup.folder.path(), store.folder.path()).unwrap();

    let heir = join(&store.url, "heir", brief()).await;
    assert!(!store.passes("recorded", stale));
    let new = acquire(&heir, "forgotten").await;
    assert!(!old.is_valid() && new.token() > old.token());
}

/// File systems give a deleted file's inode to the next new one, so the inode alone proves nothing.
#[tokio::test]
async fn a_copy_is_noticed_even_in_the_old_files_inode() {
    Guest::play_if_asked().await;
    const TEST: &str = "files::a_copy_is_noticed_even_in_the_old_files_inode";
    let (store, backup) = (File::new(), File::new());
    let stale = Guest::start(TEST, &[], &store.url, "x").token();
    back_up(&store, &backup);
    open(&store.url).await;
    assert!(store.passes("x", stale), "merely opening the file changed its history");

    pause(20).await;
    fs::remove_file(&store.path).unwrap();
    fs::copy(&backup.path, &store.path).unwrap();
    open(&store.url).await;
    assert!(!store.passes("x", stale));
}

#[tokio::test]
async fn after_restored_only_a_live_holder_gets_its_token_back() {
    Guest::play_if_asked().await;
    const TEST: &str = "files::after_restored_only_a_live_holder_gets_its_token_back";
    let store = File::new();
    let stale = Guest::start(TEST, &[], &store.url, "x").token();
    let member = join(&store.url, "a", steady()).await;
    let guard = acquire(&member, "y").await;
    assert!(store.passes("x", stale));
    member.cluster().store().restored().await.unwrap();
    until("the holder reaffirms", async || store.passes("y", guard.token())).await;
    assert!(!store.passes("x", stale));
}

#[tokio::test]
async fn a_new_file_works_while_an_idle_process_has_the_deleted_one_open() {
    Guest::play_if_asked().await;
    const TEST: &str = "files::a_new_file_works_while_an_idle_process_has_the_deleted_one_open";
    let store = File::new();
    let _idle = open(&store.url).await;
    let old = Guest::start(TEST, &[], &store.url, "x").token();
    fs::remove_file(&store.path).unwrap();
    assert!(Guest::start(TEST, &[], &store.url, "x").token() > old);
}

#[tokio::test]
async fn a_file_is_deleted_under_its_holder() {
    let store = File::new();
    let holder = join(&store.url, "holder", steady()).await;
    let old = acquire(&holder, "x").await;
    fs::remove_file(&store.path).unwrap();

    assert_eq!(soon("the holder learns", old.lost()).await, Loss::Ended);
    let new = acquire(&holder, "x").await;
    assert!(new.token() > old.token());
    assert!(store.passes("x", new.token()) && !store.passes("x", old.token()));
}

#[tokio::test]
async fn rows_are_deleted_by_hand() {
    let each = ["tenure_leases", "tenure_members"].map(async |table| {
        let store = File::new();
        // Its next heartbeat is late, so that the pause has to protect it.
        let (duration, millis) = (brief().duration(), std::time::Duration::from_millis);
        let sleepy = tenure::LeaseConfig::new(duration, millis(2000), millis(25)).unwrap();
        let (holder, heir) =
            (join(&store.url, "a", sleepy).await, join(&store.url, "b", brief()).await);
        let old = acquire(&holder, "x").await;
        store.connect().execute_batch(&format!("DELETE FROM {table}")).unwrap();
        assert!(!store.passes("x", old.token()));
        let new = acquire(&heir, "x").await;
        assert!(!old.is_valid() && new.token() > old.token(), "{table}");
    });
    futures_util::future::join_all(each).await;
}

#[tokio::test]
async fn a_file_with_a_second_name_is_refused() {
    let store = File::new();
    drop(open(&store.url).await);
    fs::hard_link(&store.path, store.folder.path().join("twin.db")).unwrap();
    let refusal = tenure::Store::open(&store.url).await.unwrap_err();
    assert!(refusal.to_string().contains("hard links"), "{refusal}");
}
