-- luacheck's settings for the joined script: Lua 5.1 with what Redis adds.
std = 'lua51'
read_globals = { 'redis', 'KEYS', 'ARGV', 'cjson', 'cmsgpack', 'struct', 'bit' }
-- Every step takes the same four arguments, whichever it needs.
unused_args = false
