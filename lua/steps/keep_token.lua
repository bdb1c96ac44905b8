-- Confirms a token lock's hold and raises its TTL to at least the one given.
-- Keys: lock. Arguments: token, TTL (0 only confirms).
-- Replies: success; MISSING and whether the key exists.
local key, wanted = KEYS[k], tonumber(ARGV[a + 1])
if call('get', key) ~= ARGV[a] then
  return MISSING, call('exists', key)
end
if wanted > 0 and call('pttl', key) < wanted then
  call('pexpire', key, ARGV[a + 1])
end
