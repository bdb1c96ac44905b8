//! All of several locks, or none.

use futures_util::future::join_all;
use redisson_lock::{Attempt, Client, Lock, Loss};
use redisson_lock_tests::{Raw, Server, eventually_async};

use crate::support::{
    Counter, LONG, assert_invalid, connect, emptied, is_busy, loss, millis, pair, soon, take, waiter,
};

fn over(client: &Client, names: &[&str]) -> Lock {
    client.get_multi_lock(names.iter().map(|name| client.get_lock(name)))
}

#[tokio::test]
async fn transfers_in_every_direction_finish() {
    let (server, here, there) = pair().await;
    let (a, b) = (&Counter::default(), &Counter::default());
    let transfer = |(client, names): (&Client, [&'static str; 2])| {
        let lock = over(client, &names);
        async move {
            for _ in 0..20 {
                let work = |_| {
                    join_all([("a", a), ("b", b)].iter().filter(|it| names.contains(&it.0)).map(|it| it.1.add_one()))
                };
                assert_eq!(lock.run(work).await.unwrap().lost, None);
            }
        }
    };
    let routes = [["a", "b"], ["b", "a"], ["a", "a"], ["b", "b"]];
    let workers = [&here, &there].into_iter().flat_map(|client| routes.map(|names| (client, names)));
    soon("the transfers finish", join_all(workers.map(transfer))).await;
    assert_eq!((a.get(), b.get()), (120, 120));
    emptied(&server).await;
}

#[tokio::test]
async fn it_gives_way_to_someone_who_locks_in_the_other_order() {
    let (server, here, there) = pair().await;
    let b = take(&there.get_lock("b")).await;
    let both = waiter(&over(&here, &["a", "b"]));
    eventually_async("it waits for b", || server.subscribers("redisson_lock__channel:{b}") > 0).await;
    drop((take(&there.get_lock("a")).await, b));
    assert_eq!(both.await.unwrap().members().len(), 2);
}

#[tokio::test]
async fn members_may_be_of_any_kind_and_client() {
    let (server, here, there) = pair().await;
    let far_server = Server::start();
    let far = connect(&far_server.yaml()).await;
    let document = here.get_read_write_lock("doc");
    let lock = here.get_multi_lock([
        here.get_token_lock("token"),
        document.read(),
        document.write(),
        here.get_lock("fenced"),
        here.get_fenced_lock("fenced"),
        far.get_lock("fair"),
        here.get_fair_lock("fair"),
        here.get_segmented_lock("stock", 2).segments([1]),
        over(&there, &["y", "x"]),
    ]);
    let guard = take(&lock).await;
    let keys: Vec<_> = guard.members().iter().map(|member| member.key()).collect();
    assert_eq!(keys, ["doc", "fair", "fair", "fenced", "stock:1", "token", "x", "y"]);
    assert_eq!((guard.token(), guard.segment()), (Some(1), Some(1)));
    assert_eq!((server.hash("doc")["mode"].as_str(), far_server.keys()), ("write", vec!["fair".to_owned()]));
    assert!(!guard.scope(is_busy(&there.get_lock("x"))).await, "a member can be re-entered by itself");
    far_server.run(&["DEL", "fair"]);
    assert_eq!(loss(guard.unlock().await), Loss::Deleted);
    eventually_async("the rest are released", || server.keys() == ["redisson_lock_token:{fenced}"]).await;
}

#[tokio::test]
async fn a_refusal_or_a_cancel_gives_back_what_was_taken() {
    let (server, here, there) = pair().await;
    let lock = over(&here, &["a", "b", "c"]).lease(LONG);
    let _c = take(&there.get_lock("c")).await;
    let only_c = || eventually_async("only c is held", || server.keys() == ["c"]);
    assert!(is_busy(&lock).await);
    only_c().await;
    assert!(matches!(lock.try_lock_for(millis(300)).await, Ok(Attempt::Busy)));
    only_c().await;
    loop {
        let waiting = waiter(&lock);
        tokio::time::sleep(millis(30)).await;
        let midway = server.exists("b");
        waiting.abort();
        only_c().await;
        if midway {
            break;
        }
    }
}

#[tokio::test]
async fn the_lease_runs_from_when_all_are_held_but_not_past_max_hold() {
    let server = Server::start();
    let link = redisson_lock_tests::Link::to(&server);
    let lock = over(&connect(&link.yaml()).await, &["a", "b", "c", "d"]).lease(millis(6000));
    link.delay(millis(60));
    let guard = take(&lock).await;
    assert!((server.pttl("a") - server.pttl("d")).abs() < 300);
    guard.unlock().await.unwrap();
    let _guard = take(&lock.max_hold(millis(3000))).await;
    assert!(server.pttl("d") <= 3000);
}

#[tokio::test]
async fn members_that_cannot_be_held_together_are_refused() {
    let (server, client, _) = pair().await;
    let stock = client.get_segmented_lock("stock", 4);
    let refusal = async |members: &[Lock]| client.get_multi_lock(members).try_lock().await;
    assert_invalid(refusal(&[]).await, "at least one member");
    assert_invalid(refusal(&[client.get_lock("a"), client.get_lock("")]).await, "empty");
    assert_invalid(refusal(&[client.get_lock("a"), client.get_token_lock("a")]).await, "two kinds");
    for other in [client.get_lock("stock:0"), client.get_lock("stock:2"), stock.segments([0, 1])] {
        assert_invalid(refusal(&[stock.clone(), other]).await, "share a key");
    }
    assert_eq!(server.keys(), [""; 0]);
    assert_eq!(take(&client.get_multi_lock([&stock, &stock])).await.members().len(), 1);
}
