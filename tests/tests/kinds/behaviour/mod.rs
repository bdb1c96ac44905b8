//! What every kind of lock does, through every form of the API.

mod ending;
mod holding;
mod waiting;

use std::sync::Arc;

use redisson_lock_tests::{Cluster, Sentinel};

use crate::case::{Deployment, every_kind};
use crate::support::short;

/// A test on a single server for each behaviour, and one for each topology that runs those marked `everywhere`.
macro_rules! suite {
    (everywhere: $($core:ident::$shared:ident $(($tune:ident))?),+; single: $($file:ident::$name:ident $(($with:ident))?),+;) => {
        $(suite!(@test $core::$shared $($tune)?);)+
        $(suite!(@test $file::$name $($with)?);)+

        async fn core_behaviours(redis: Deployment) {
            let redis = Arc::new(redis);
            $(suite!(@run redis, $core::$shared $($tune)?);)+
        }
    };
    (@test $file:ident::$name:ident $($tune:ident)?) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
        async fn $name() {
            let redis = Deployment::single();
            suite!(@run redis, $file::$name $($tune)?);
        }
    };
    (@run $redis:ident, $file:ident::$name:ident $($tune:ident)?) => {{
        let yaml = $redis.yaml();
        $(let yaml = $tune(yaml);)?
        every_kind(&$redis, &yaml, stringify!($name), $file::$name).await;
    }};
}

suite! {
    everywhere:
        holding::excludes,
        holding::reenters,
        holding::is_renewed(short),
        holding::can_be_inspected,
        waiting::a_release_wakes_a_waiter,
        waiting::a_cancelled_wait_takes_nothing,
        ending::can_be_forced_open(short),
        ending::can_be_detached;
    single:
        holding::children_of_one_hold_exclude_each_other,
        holding::an_owner_counts_its_holds,
        holding::a_thread_counts_its_guards,
        holding::refuses_other_data,
        waiting::a_timed_wait_ends,
        waiting::a_lost_reply_to_an_acquire_takes_effect_once,
        ending::a_drop_or_a_panic_releases,
        ending::a_lease_runs_out_and_the_holder_hears_first,
        ending::a_deleted_key_is_a_loss(short),
        ending::a_lost_reply_to_a_release_is_no_loss;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn under_sentinel() {
    core_behaviours(Deployment::Sentinel(Sentinel::start(1))).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn in_a_cluster() {
    core_behaviours(Deployment::Cluster(Cluster::start(0))).await;
}
