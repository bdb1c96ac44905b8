//! Looking at a lock, forcing it open, and its names in Redis.

use redisson_lock::Loss;
use redisson_lock_tests::Raw;

use crate::scene::*;

#[tokio::test]
async fn anyone_can_see_the_holder_and_force_the_lock_open() {
    let scene = Scene::new();
    let seen = scene.rival().await.get_lock("job");
    assert_eq!((seen.holder().await.unwrap(), seen.remaining_ttl().await.unwrap()), (None, None));
    assert!(!seen.is_locked().await.unwrap() && !seen.force_unlock().await.unwrap());

    let outer = scene.client().await.get_lock("job").lock().await.unwrap();
    let inner = outer.reenter().await.unwrap();
    let holder = seen.holder().await.unwrap().unwrap();
    assert_eq!((holder.owner.as_str(), holder.count), (outer.owner(), 2));
    for ttl in [holder.ttl, seen.remaining_ttl().await.unwrap().unwrap()] {
        assert!(ttl > LONG / 2 && ttl <= LONG, "{ttl:?}");
    }
    assert!(seen.is_locked().await.unwrap() && seen.force_unlock().await.unwrap());
    assert!(!scene.exists("job"));
    assert_eq!([loss(inner.unlock().await), loss(outer.unlock().await)], [Loss::Deleted; 2]);
}

#[tokio::test]
async fn any_text_is_a_name() {
    let scene = Scene::new();
    let client = scene.client().await;
    let mut connection = scene.server.connect().unwrap();
    let mut listener = connection.as_pubsub();
    listener.psubscribe("*").unwrap();
    let longest = "x".repeat(64 * 1024);
    let names = [
        "锁:库存:42",
        "🔒",
        "a{b",
        "a}b",
        "{}x",
        "{tag}:x",
        " ",
        "a\r\nb",
        "a\0b",
        "*?[a]",
        "%s%1",
        "'\"\\]]",
        &longest,
    ];
    for name in names {
        let guard = client.get_lock(name).lock().await.unwrap();
        assert_eq!((guard.key(), scene.server.keys()), (name, vec![name.to_owned()]));
        guard.unlock().await.unwrap();
        let tagged = if name.contains('{') { name.to_owned() } else { format!("{{{name}}}") };
        assert_eq!(listener.get_message().unwrap().get_channel_name(), format!("redisson_lock__channel:{tagged}"));
    }
}

#[tokio::test]
async fn a_name_mapper_decides_the_key() {
    let scene = Scene::new();
    let lock = connect(scene.config().name_mapper(str::to_uppercase)).await.get_lock("job");
    let keys = lock.run(async |_| scene.server.keys()).await.unwrap().value;
    assert_eq!((lock.key(), keys), ("JOB", vec!["JOB".to_owned()]));
}
