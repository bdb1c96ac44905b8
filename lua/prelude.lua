-- What every step shares. The script runs any number of steps in one call.
--
-- KEYS     the keys of each step, in order
-- ARGV[1]  the plan: four bytes for each run of like steps (operation, keys a step, arguments a step, steps)
-- ARGV[2]  the pub/sub flavours: "p" plain, "s" sharded, "b" both
-- ARGV[3]  the watchdog timeout in ms
-- ARGV[4+] the arguments of each step, in order
--
-- A step is the body of function(k, a, keys, args): where its keys and arguments start, and how many
-- there are. It returns nothing for plain success, or one of the codes below and a value.
local KEYS, ARGV, call, try, find = KEYS, ARGV, redis.call, redis.pcall, string.find
local FAILED, DONE, BUSY, MISSING, NOT_A_LOCK = -1, 0, 1, 2, 3
local FLAVOURS, WATCHDOG = ARGV[2], ARGV[3]

-- While a run of acquires is known to have found all its keys free: the keys that it has taken since.
local taken

local LOCK_CHANNEL, RW_CHANNEL = 'redisson_lock__channel:', 'redisson_rwlock:'

-- Publishes on a key's channel, or on a fair waiter's. Without a message it only counts the listeners.
-- A server that refuses fails no step.
local function announce(prefix, key, message, waiter)
  local channel = find(key, '{', 1, true) and prefix .. key or prefix .. '{' .. key .. '}'
  if waiter then
    channel = channel .. ':' .. waiter
  end
  local plain, sharded = 0, 0
  if FLAVOURS ~= 's' then
    plain = message and try('publish', channel, message) or try('pubsub', 'numsub', channel)[2]
  end
  if FLAVOURS ~= 'p' then
    sharded = message and try('spublish', channel, message) or try('pubsub', 'shardnumsub', channel)[2]
  end
  if plain ~= 0 or sharded ~= 0 then
    return DONE, (tonumber(plain) or 0) + (tonumber(sharded) or 0)
  end
end

-- Creates the hash. It must never stay without a TTL, even where an ACL denies PEXPIRE.
local function create(key, lease, field, mode)
  if mode then
    call('hset', key, 'mode', mode, field, '1')
  else
    call('hset', key, field, '1')
  end
  local expiry = try('pexpire', key, lease)
  if expiry ~= 1 then
    call('hdel', key, field, 'mode')
    error(expiry)
  end
end

-- Tells a lock from other data. Returns BUSY, the TTL, and whether every owner has Redisson's exact
-- form; or NOT_A_LOCK and the key's type.
local function examine(key)
  local size = try('hlen', key)
  if type(size) ~= 'number' then
    return NOT_A_LOCK, call('type', key).ok
  end
  if size > 1 then
    local mode = call('hget', key, 'mode')
    if mode ~= 'read' and mode ~= 'write' then
      return NOT_A_LOCK, 'hash'
    end
  end
  local ttl, exact = call('pttl', key), true
  local fields = size <= 64 and call('hgetall', key) or call('hscan', key, '0', 'count', '32')[2]
  for i = 1, #fields, 2 do
    if size == 1 or fields[i] ~= 'mode' then
      local client = string.match(fields[i], '^(.+):%-?%d+$') or string.match(fields[i], '^(.+):%-?%d+:write$')
      if not client or not find(fields[i + 1], '^%d+$') then
        return NOT_A_LOCK, 'hash'
      end
      exact = exact and #client == 36 and find(client, '^%x+%-%x+%-%x+%-%x+%-%x+$') ~= nil
    end
  end
  if ttl == -1 and not exact then
    return NOT_A_LOCK, 'hash'
  end
  return BUSY, ttl, exact
end
