-- Applies transactions in order, each whole or not at all, and stops at the first that a guard refuses.
-- ARGV: the store's format version, the length of the event log, the transactions (see transaction.py),
-- 1 if a full Redis is to refuse them, and from a queue worker its lease: the inbox, one item, the token.
-- Returns: how many were applied, the store's index, the reason for a refusal, the inboxes that need a wake-up.
--
-- Redis does not undo a script's writes, so a transaction is checked in full before any of it is written.
-- Records pass through as opaque text, because cjson would round numbers and confuse [] with {}.
-- `keys`, `NodeChanged`, `CAPACITY`, `SERVICE_DEREGISTERED` and `topics` come from the prelude in scripts.py.

local format = redis.call('GET', keys.FORMAT)
if format and format ~= ARGV[1] then
  return redis.error_reply('FORMAT ' .. format)
end

local clock = redis.call('TIME')
local now_ms = clock[1] * 1000 + math.floor(clock[2] / 1000)
local index = tonumber(redis.call('GET', keys.INDEX) or 0)
local revision
-- The inboxes whose workers are to be signalled, each with whether its work is due now.
local pushed = {}
-- The topics whose readers are to be told, once each however many transactions change them.
local changed_topics = {}

local function digits(number)
  return string.format('%.0f', number)
end

-- Puts fields at the front of a JSON object.
local function prepend(fields, json)
  return '{' .. fields .. (json == '{}' and '' or ',') .. string.sub(json, 2)
end

-- The number that `prepend` put first, or 0 for no record.
local function revision_of(json)
  return json and tonumber(string.match(json, '%d+') or 0) or 0
end

local function push(inbox, item, delay_ms)
  redis.call('ZADD', keys.inbox(inbox, 'due'), 'LT', digits(now_ms + delay_ms), item)
  -- Workers find later timers by themselves.
  if delay_ms < 1000 then
    pushed[inbox] = pushed[inbox] or delay_ms == 0
  end
end

local function log(json)
  index = index + 1
  local time = string.format('%s.%06d', clock[1], tonumber(clock[2]))
  local event = prepend('"index":' .. digits(index) .. ',"time":' .. time, json)
  redis.call('XADD', keys.EVENTS, 'MAXLEN', '~', ARGV[2], digits(index) .. '-0', 'event', event)
  return event
end

local function log_and_notify_placement(node, watch_key, json)
  local event = log(json)
  redis.call('HSET', keys.node_changes(node), watch_key, event)
  redis.call('HSET', keys.COUNTERS, 'last-change', digits(index))
  push(NodeChanged.queue, NodeChanged.item(node), 0)
  return event
end

local guards = {}

function guards.revision(hash, field, wanted)
  return revision_of(redis.call('HGET', hash, field)) == wanted
end

function guards.equal(hash, field, wanted)
  return (redis.call('HGET', hash, field) or '') == wanted
end

function guards.field(hash, field)
  return redis.call('HEXISTS', hash, field) == 1
end

function guards.below(hash, field, limit)
  return tonumber(redis.call('HGET', hash, field) or 0) < limit
end

function guards.member(zset, member, wanted)
  return (redis.call('ZSCORE', zset, member) ~= false) == wanted
end

function guards.absent(key)
  return redis.call('EXISTS', key) == 0
end

function guards.overdue(zset, member)
  local score = redis.call('ZSCORE', zset, member)
  return score and tonumber(score) <= now_ms
end

local steps = {}

function steps.call(...)
  redis.call(...)
end

function steps.put(hash, fields)
  local first_field = '"revision":' .. digits(revision)
  for i = 2, #fields, 2 do
    fields[i] = prepend(first_field, fields[i])
  end
  redis.call('HSET', hash, unpack(fields))
end

function steps.add_at_revision(zset, member, only_new, offset)
  local score = string.format('%.1f', revision + offset)
  if only_new then
    redis.call('ZADD', zset, 'NX', score, member)
  else
    redis.call('ZADD', zset, score, member)
  end
end

function steps.schedule(zset, member, delay_ms)
  redis.call('ZADD', zset, digits(now_ms + delay_ms), member)
end

function steps.delete_if_unchanged(hash, field, wanted)
  if revision_of(redis.call('HGET', hash, field)) == wanted then
    redis.call('HDEL', hash, field)
  end
end

steps.push = push
steps.log = log

-- Stores an allocation's output once, and empties the oldest until all fit the budget.
function steps.keep_output(field, json, default_budget)
  if redis.call('HSETNX', keys.OUTPUT, field, json) == 0 then return end
  redis.call('ZADD', keys.OUTPUT_ORDER, digits(revision), field)
  local used = redis.call('HINCRBY', keys.OUTPUT_SPACE, 'bytes', #json)
  local budget = tonumber(redis.call('HGET', keys.OUTPUT_SPACE, 'budget')) or default_budget
  while used > budget do
    local oldest = redis.call('ZPOPMIN', keys.OUTPUT_ORDER)[1]
    if not oldest then break end
    used = redis.call('HINCRBY', keys.OUTPUT_SPACE, 'bytes', digits(0 - redis.call('HSTRLEN', keys.OUTPUT, oldest)))
    redis.call('HSET', keys.OUTPUT, oldest, '')
  end
end

function steps.forget_output(fields)
  for _, field in ipairs(fields) do
    local size = redis.call('HSTRLEN', keys.OUTPUT, field)
    if size > 0 then redis.call('HINCRBY', keys.OUTPUT_SPACE, 'bytes', digits(-size)) end
  end
  redis.call('HDEL', keys.OUTPUT, unpack(fields))
  redis.call('ZREM', keys.OUTPUT_ORDER, unpack(fields))
end

function steps.log_node_change(node, watch_key, json, history_length)
  local history = keys.node_history(node)
  redis.call('LPUSH', history, log_and_notify_placement(node, watch_key, json))
  redis.call('LTRIM', history, 0, history_length - 1)
end

function steps.push_if_changed(inbox, item, position)
  if tonumber(redis.call('HGET', keys.COUNTERS, 'last-change') or 0) > position then
    push(inbox, item, 0)
  end
end

function steps.unlease(inbox, item, done)
  redis.call('ZREM', keys.inbox(inbox, 'leased'), item)
  redis.call('HDEL', keys.inbox(inbox, 'tokens'), item)
  if done then
    if redis.call('HDEL', keys.inbox(inbox, 'failures'), item) == 1 then
      redis.call('HDEL', keys.inbox(inbox, 'reasons'), item)
    end
  end
  if redis.call('ZSCORE', keys.inbox(inbox, 'due'), item) then
    pushed[inbox] = pushed[inbox] or false
  end
end

function steps.notify_readers(names)
  for _, topic in ipairs(names) do changed_topics[topic] = true end
end

-- Logs that a service instance came or went, and tells its readers. The event is a copy of what the instance was,
-- since the instance itself may be gone by the time the event is read.
local function log_service(kind, instance)
  local namespace = tostring(instance.namespace or 'default')
  log(cjson.encode({
    type = kind, namespace = namespace, job_id = instance.job_id, node = instance.node, node_id = instance.node_id,
    data = {
      service = instance.name, instance = instance.id, allocation = instance.allocation_id,
      datacenter = instance.datacenter, address = instance.address, port = instance.port, tags = instance.tags,
    },
  }))
  changed_topics[topics.of('service', namespace, tostring(instance.name))] = true
  changed_topics[topics.of('services', namespace, '')] = true
end

-- An instance shows only while its allocation holds its claim, so a later change to it is no news.
function steps.log_service(kind, json)
  local instance = cjson.decode(json)
  if redis.call('SISMEMBER', keys.occupants(instance.node_id), instance.allocation_id) == 1 then
    log_service(kind, instance)
  end
end

-- A service instance is hidden as soon as its allocation gives up its claim, and its runner may never remove it.
local function log_hidden_services(node, allocation_ids)
  for _, name in ipairs(redis.call('SMEMBERS', keys.node_services(node))) do
    for _, id in ipairs(allocation_ids) do
      if string.find(name, id, 1, true) then
        local readable, instance = pcall(cjson.decode, redis.call('HGET', keys.SERVICES, name))
        if readable and type(instance) == 'table' then log_service(SERVICE_DEREGISTERED, instance) end
        break
      end
    end
  end
end

-- Whether a volume's only writer, 'writer:NAME', would be beside one of several, 'writer:NAME/SHARE'.
local function has_rival_writer(token, held)
  if string.sub(token, 1, 7) ~= 'writer:' then return false end
  local only = string.match(token, '^(.*)/')
  if only then return held[only] end
  for other in pairs(held) do
    if string.sub(other, 1, #token + 1) == token .. '/' then return true end
  end
end

-- Works out one node's usage after a transaction. Returns it, or nil and what does not fit.
local function usage_after(entry, stored, node_revision)
  local node = entry.node
  local used, held, count = { 0, 0, 0 }, {}, 0
  for word in string.gmatch(stored or '', '[^\t]+') do
    count = count + 1
    if count <= 3 then used[count] = tonumber(word) else held[word] = true end
  end
  local freed = {}
  for id, claim in pairs(entry.releases or {}) do
    -- Both a plan and a runner may end an allocation; only the first gives its claim back.
    if redis.call('SISMEMBER', keys.occupants(node), id) == 1 then
      freed[#freed + 1] = id
      for i = 1, 3 do used[i] = used[i] - claim[i] end
      for i = 4, #claim do held[claim[i]] = nil end
    end
  end
  local claim = entry.claim
  if claim then
    if tonumber(node_revision or 0) ~= entry.revision then
      return nil, 'revision'
    end
    for i = 1, 3 do
      used[i] = used[i] + claim[i]
      if claim[i] > 0 and used[i] > entry.limit[i] then return nil, 'capacity' end
    end
    for i = 4, #claim do
      if held[claim[i]] or has_rival_writer(claim[i], held) then return nil, claim[i] end
      held[claim[i]] = true
    end
  end
  local words = { string.format('%d\t%d\t%d', used[1], used[2], used[3]) }
  for token in pairs(held) do words[#words + 1] = token end
  return { usage = table.concat(words, '\t'), freed = freed }
end

-- A plan touches hundreds of nodes, and one command for them all is much cheaper than one for each.
local NODES_PER_COMMAND = 500

-- Returns `usage_after` for each entry, or nil and the reason for refusing.
local function usages_after(entries)
  local outcomes = {}
  for first = 1, #entries, NODES_PER_COMMAND do
    local nodes = {}
    for i = first, math.min(#entries, first + NODES_PER_COMMAND - 1) do nodes[#nodes + 1] = entries[i].node end
    local stored = redis.call('HMGET', keys.USAGE, unpack(nodes))
    local revisions = redis.call('ZMSCORE', keys.NODES_CHANGED, unpack(nodes))
    for i, node in ipairs(nodes) do
      local outcome, reason = usage_after(entries[first + i - 1], stored[i], revisions[i])
      if not outcome then return nil, 'node ' .. node .. ' ' .. reason end
      outcomes[first + i - 1] = outcome
    end
  end
  return outcomes
end

local function write_usages(entries, outcomes)
  for first = 1, #entries, NODES_PER_COMMAND do
    local usages, changes, score = {}, {}, digits(revision)
    for i = first, math.min(#entries, first + NODES_PER_COMMAND - 1) do
      if entries[i].claim or #outcomes[i].freed > 0 then
        local at = #usages
        usages[at + 1], usages[at + 2] = entries[i].node, outcomes[i].usage
        changes[at + 1], changes[at + 2] = score, entries[i].node
      end
    end
    if #usages > 0 then
      redis.call('HSET', keys.USAGE, unpack(usages))
      redis.call('ZADD', keys.USAGE_CHANGED, unpack(changes))
    end
  end
end

local function write_occupants(entry, outcome)
  local node = entry.node
  if entry.claim then
    redis.call('SADD', keys.occupants(node), unpack(entry.ids))
    redis.call('SADD', keys.node_allocations(node), unpack(entry.ids))
  end
  if #outcome.freed > 0 then
    redis.call('SREM', keys.occupants(node), unpack(outcome.freed))
    log_and_notify_placement(node, CAPACITY, entry.event)
    log_hidden_services(node, outcome.freed)
  end
end

-- include holds

-- Returns nil, or the reason for refusing.
local function apply(transaction)
  for _, guard in ipairs(transaction.guards) do
    if not guards[guard[1]](unpack(guard, 2)) then
      return guard[1] .. ' ' .. guard[2] .. ' ' .. guard[3]
    end
  end
  local outcomes, reason = usages_after(transaction.usage)
  if not outcomes then return reason end
  revision = index + 1
  for _, step in ipairs(transaction.steps) do
    steps[step[1]](unpack(step, 2))
  end
  write_usages(transaction.usage, outcomes)
  for i, entry in ipairs(transaction.usage) do
    write_occupants(entry, outcomes[i])
  end
  if transaction.indexed then
    index = math.max(index, revision)
    redis.call('SET', keys.INDEX, digits(index))
  end
end

-- A worker that was paused past its lease has planned on stale state, whether or not another has taken over yet.
if ARGV[5] then
  local held = guards.equal(keys.inbox(ARGV[5], 'tokens'), ARGV[6], ARGV[7])
  if not held or guards.overdue(keys.inbox(ARGV[5], 'leased'), ARGV[6]) then
    return { 0, index, 'lease', {} }
  end
end

-- A full Redis refuses a script at its first write, unless that write is one that cannot take memory.
if ARGV[4] == '0' then
  redis.call('DEL', keys.NOTHING)
end

local applied, refusal = 0, nil
for _, transaction in ipairs(cjson.decode(ARGV[3])) do
  refusal = apply(transaction)
  if refusal then break end
  applied = applied + 1
end
if applied > 0 and not format then
  redis.call('SET', keys.FORMAT, ARGV[1])
end

for topic in pairs(changed_topics) do
  local nodes, lasts_s = {}, redis.call('TTL', keys.readers(topic))
  if lasts_s >= 0 then
    redis.call('SET', keys.topic_changed(topic), digits(index), 'EX', lasts_s + 60)
    nodes = redis.call('ZRANGEBYSCORE', keys.readers(topic), digits(now_ms), '+inf')
  end
  for _, node in ipairs(nodes) do
    redis.call('PUBLISH', keys.reader_channel(node), topic)
  end
  if #nodes > 0 then
    redis.call('PUBLISH', keys.NODE_NOTICES, 'data ' .. table.concat(nodes, ',') .. ' ' .. topic)
  end
end

local need_wake_up = {}
for inbox, due_now in pairs(pushed) do
  if redis.call('LLEN', keys.inbox(inbox, 'bell')) == 0 then
    redis.call('RPUSH', keys.inbox(inbox, 'bell'), 1)
  end
  if due_now and redis.call('LLEN', keys.wake_ups(inbox)) == 0 then
    need_wake_up[#need_wake_up + 1] = inbox
  end
end
return { applied, index, refusal or '', need_wake_up }
