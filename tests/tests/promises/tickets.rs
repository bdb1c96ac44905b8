//! Detached holds, and releasing them from elsewhere.

use redisson_lock::{Error, Loss, Ticket};
use redisson_lock_tests::Raw;
use serde_json::{Value, json};

use crate::scene::*;

fn version_1() -> Value {
    json!({ "version": 1, "holds": [{ "kind": "plain", "key": "job", "owner": STRANGER, "expires": 4_000_000_000_000_u64 }] })
}

#[tokio::test]
async fn a_version_1_ticket_is_written_and_read_as_pinned() {
    let scene = Scene::new();
    let client = scene.client().await;
    let guard = client.get_lock("job").lock().await.unwrap();
    let mut expected = version_1();
    expected["holds"][0]["owner"] = guard.owner().into();
    let written = serde_json::to_value(guard.detach().unwrap()).unwrap();
    let left =
        written["holds"][0]["expires"].as_u64().unwrap() - std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    assert!((500_000..=600_000).contains(&left), "{left}");
    expected["holds"][0]["expires"] = written["holds"][0]["expires"].clone();
    assert_eq!(written, expected);

    scene.occupy("job", LONG);
    client.release(&serde_json::from_value(version_1()).unwrap()).await.unwrap();
    assert!(!scene.exists("job"));
}

#[tokio::test]
async fn a_ticket_releases_its_own_hold_and_no_later_one() {
    let scene = Scene::new();
    let (lock, rival) = (scene.client().await.get_lock("job"), scene.rival().await);
    let ticket = lock.lock().await.unwrap().detach().unwrap();
    assert!(is_busy(lock.try_lock().await));
    rival.release(&ticket).await.unwrap();
    let later = acquired(lock.try_lock().await);
    assert_eq!(loss(rival.release(&ticket).await), Loss::TakenOver);
    later.unlock().await.unwrap();
}

#[tokio::test]
async fn a_detached_hold_is_left_to_expire() {
    let scene = Scene::new();
    let client = scene.brisk_client().await;
    let ticket = client.get_lock("job").lock().await.unwrap().detach().unwrap();
    assert!(client.get_lock("job").is_locked().await.unwrap());
    scene.freed("job").await;
    assert_eq!(loss(client.release(&ticket).await), Loss::LeaseExpired);
}

#[tokio::test]
async fn a_reentry_cannot_be_detached() {
    let scene = Scene::new();
    let outer = scene.client().await.get_lock("job").lock().await.unwrap();
    fails!(outer.reenter().await.unwrap().detach(), Error::Invalid(_));
    outer.unlock().await.unwrap();
    assert!(!scene.exists("job"));
}

#[tokio::test]
async fn a_damaged_ticket_is_refused() {
    let scene = Scene::new();
    let client = scene.client().await;
    scene.run(&["HSET", "job", "balance", "12", STRANGER, "1"]);
    let damages = [
        ("/version", json!(2)),
        ("/holds", json!([])),
        ("/holds/0/owner", json!("balance")),
        ("/holds/0/key", json!("")),
    ];
    for (path, value) in damages {
        let mut ticket = version_1();
        *ticket.pointer_mut(path).unwrap() = value;
        fails!(client.release(&serde_json::from_value::<Ticket>(ticket).unwrap()).await, Error::Invalid(_));
    }
    assert_eq!(scene.hash("job").len(), 2);
}
