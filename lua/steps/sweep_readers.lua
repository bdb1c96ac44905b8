-- Clears dead readers out of a read lock that live readers would keep from ever expiring.
--
-- A reader without a hold key is dead, unless it runs Redisson 3.44 to 3.52, which can renew the lock's key
-- alone. Renewal in Java sets the TTL to the watchdog timeout, even downwards. So a probe raises the TTL to
-- three timeouts, and if nobody has touched it one timeout later, no Java reader is renewing.
--
-- Keys: lock, probe, then each reader's first hold key.
-- Arguments: "1" if a probe may start, how this library's client ids end, then the readers.
-- Replies: DONE and the number of readers still in doubt.
local key, probe, timeout = KEYS[k], KEYS[k + 1], tonumber(WATCHDOG)
if try('hget', key, 'mode') ~= 'read' then
  return DONE, 0
end
local ttl, probe_ttl = call('pttl', key), call('pttl', probe)
local probing = probe_ttl > 0 and math.abs(ttl - probe_ttl) <= 5
local suspects = probing and probe_ttl <= 2 * timeout and call('get', probe) or ''
local doubted, longest, keyed = {}, 0, 0
for i = 2, keys - 1 do
  local reader, left = ARGV[a + i], call('pttl', KEYS[k + i])
  if left ~= -2 then
    longest, keyed = math.max(longest, left), keyed + call('hexists', key, reader)
  elseif find(reader, ARGV[a + 1] .. ':', 1, true) or find(suspects, reader .. ' ', 1, true) then
    call('hdel', key, reader)
  elseif call('hexists', key, reader) == 1 then
    doubted[#doubted + 1] = reader
  end
end
local readers = call('hlen', key) - 1
if readers == 0 then
  call('del', key, probe)
  announce(RW_CHANNEL, key, '0')
elseif readers == keyed then
  -- Every reader's need is known, so a departed reader's long lease, or a probe, can come off.
  call('del', probe)
  if ttl > math.max(longest, timeout) then
    call('pexpire', key, math.max(longest, timeout))
  end
elseif #doubted > 0 and not probing and ARGV[a] == '1' and longest <= 3 * timeout then
  if readers == keyed + #doubted or ttl <= 3 * timeout then
    call('set', probe, table.concat(doubted, ' ') .. ' ', 'px', 3 * timeout)
    call('pexpire', key, 3 * timeout)
  end
end
return DONE, #doubted
