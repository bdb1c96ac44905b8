//! Credentials, databases and names, and what a failure to connect says.

use redisson_lock::{Client, Config, Error};
use redisson_lock_tests::{Port, Raw, Server, eventually_async, redis};

use crate::scene::*;

#[tokio::test]
async fn user_database_and_name_apply_to_every_connection_and_reconnection() {
    let scene = Scene::on(Server::with_args(&["--requirepass", "admin"]));
    scene.run(&["ACL", "SETUSER", "app", "on", ">p@ss wörd", "+@all", "&*", "~*"]);
    let config = scene.config().username("app").password("p@ss wörd").database(3).client_name("billing");
    let client = connect(config.watchdog_timeout(WATCHDOG)).await;
    let (lock, mut database) = (client.get_lock("job"), scene.server.connect().unwrap());
    redis::cmd("SELECT").arg(3).exec(&mut database).unwrap();
    for _ in 0..2 {
        let (guard, renewals) = (lock.lock().await.unwrap(), scene.calls("hexists"));
        assert!(redis::cmd("EXISTS").arg("job").query::<bool>(&mut database).unwrap() && !scene.exists("job"));
        tokio::select! {
            _ = lock.lock() => panic!("two holders"),
            _ = async {
                scene.listeners(CHANNEL, 1).await;
                eventually_async("it is renewed", || scene.calls("hexists") > renewals).await;
            } => {}
        }
        let list: String = scene.query(&["CLIENT", "LIST"]);
        let ours: Vec<_> =
            list.lines().filter(|line| line.contains(&format!("name=billing:{}:", client.id()))).collect();
        assert!(ours.len() >= 3 && ours.iter().all(|line| line.contains("user=app")), "{list}");
        guard.unlock().await.unwrap();
        scene.link.cut();
    }
}

#[tokio::test]
async fn a_wrong_password_or_database_is_refused_at_connect() {
    let scene = Scene::on(Server::with_args(&["--requirepass", "right"]));
    let cases = [
        (scene.config(), "NOAUTH"),
        (scene.config().password("wrong"), "WRONGPASS"),
        (scene.config().username("nobody").password("right"), "WRONGPASS"),
        (scene.config().password("right").database(99), "DB index"),
    ];
    for (config, cause) in cases {
        let message = fails!(soon(Client::connect(config.build().unwrap())).await, Error::Refused(_));
        assert!(message.contains(cause), "{message}");
    }
    connect(Config::from_url(&scene.server.url()).unwrap().into_builder()).await;
}

#[tokio::test]
async fn no_server_is_an_error_that_names_the_address() {
    let (closed, silent) = (Port::reserve(), Scene::new());
    silent.link.silence();
    for address in [closed.address(), silent.link.address()] {
        let config = Config::builder().single(format!("redis://{address}")).connect_timeout(ms(500)).timeout(ms(500));
        let message = fails!(soon(Client::connect(config.build().unwrap())).await, Error::Unreachable(_));
        assert!(message.contains(&address.to_string()), "{message}");
    }
}

#[tokio::test]
async fn no_error_log_or_debug_output_shows_a_password() {
    const SECRET: &str = "hunter2-secret";
    let scene = Scene::on(Server::with_args(&["--requirepass", SECRET]));
    let (open, without_auth) = (Server::start(), Server::with_args(&["--rename-command", "AUTH", ""]));
    let (closed, mut shown) = (Port::reserve(), Vec::new());
    for address in [scene.server.address(), open.address(), without_auth.address(), closed.address()] {
        let config = Config::from_url(&format!("redis://:{SECRET}x@{address}")).unwrap();
        shown.push(format!("{config:?} {:?}", config.clone().into_builder()));
        shown.extend(soon(Client::connect(config)).await.err().map(|error| format!("{error} {error:?}")));
    }
    let client = connect(scene.config().password(SECRET)).await;
    let (lock, owner) = (client.get_lock("job"), client.new_owner());
    let guard = lock.lock().await.unwrap();
    shown.push(format!("{client:?} {lock:?} {guard:?} {:?} {:?}", owner.get_lock("job"), client.blocking()));
    guard.unlock().await.unwrap();
    scene.run(&["CONFIG", "SET", "requirepass", "rotated"]);
    scene.link.cut();
    shown.push(fails!(soon(lock.lock()).await, Error::Refused(_)));
    shown.extend(logged(SECRET));
    assert!(shown.iter().all(|text| !text.contains(SECRET)), "{shown:#?}");
}
