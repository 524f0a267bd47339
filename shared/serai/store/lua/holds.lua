-- The steps of commit.lua for jobs that wait for other jobs. They read as they write, so that no job can end between
-- being found unfinished and being waited for. See store/jobs/dependencies.py.

-- More jobs than this, woken by one end, enter the validator's inbox through a lane.
local MOST_SENT_DIRECTLY = 64

local function release(job)
  push(ReleaseJob.queue, ReleaseJob.item(job), 0)
end

-- See `submissions.queued_by`.
local function is_queued(job)
  local id = redis.call('HGET', keys.QUEUED_JOBS, job)
  return id and redis.call('HEXISTS', keys.VERDICTS, id) == 0 and redis.call('ZSCORE', keys.RECEIPTS, id)
end

-- How the job ended, 'missing' if there is no such job, or nil if it has not ended or is about to run again.
local function outcome_of(job)
  if is_queued(job) or redis.call('EXISTS', keys.pending_evaluations(job)) == 1 then return nil end
  if redis.call('HEXISTS', keys.JOBS, job) == 0 then return 'missing' end
  local readable, state = pcall(cjson.decode, redis.call('HGET', keys.JOB_STATES, job))
  return readable and type(state) == 'table' and type(state.outcome) == 'string' and state.outcome or nil
end

local function stop_waiting(job)
  for _, dependency in ipairs(redis.call('SMEMBERS', keys.awaited(job))) do
    redis.call('SREM', keys.dependents(dependency), job)
  end
  redis.call('DEL', keys.awaited(job))
end

-- Records for a waiting job that one dependency has ended. Returns whether its wait is over.
local function dependency_ended(job, dependency, outcome)
  redis.call('SREM', keys.awaited(job), dependency)
  if outcome == 'endless' or (outcome ~= 'complete' and redis.call('HGET', keys.DEPENDENT_JOBS, job) ~= 'run') then
    redis.call('HSETNX', keys.FAILED_DEPENDENCIES, job, outcome .. ' ' .. dependency)
    stop_waiting(job)
  end
  return redis.call('EXISTS', keys.awaited(job)) == 0
end

function steps.forget_dependencies(job)
  stop_waiting(job)
  redis.call('HDEL', keys.DEPENDENT_JOBS, job)
  redis.call('HDEL', keys.FAILED_DEPENDENCIES, job)
end

function steps.await_jobs(job, dependencies, after_failure)
  redis.call('HSET', keys.DEPENDENT_JOBS, job, after_failure)
  for _, dependency in ipairs(dependencies) do
    if redis.call('HEXISTS', keys.FAILED_DEPENDENCIES, job) == 1 then break end
    local outcome = outcome_of(dependency)
    if outcome then
      dependency_ended(job, dependency, outcome)
    else
      redis.call('SADD', keys.awaited(job), dependency)
      redis.call('SADD', keys.dependents(dependency), job)
    end
  end
  if redis.call('EXISTS', keys.awaited(job)) == 0 then release(job) end
end

-- If the job has ended, tells those that wait for it, and gives its turn back to `parent`, which may be empty.
function steps.announce_end(job, parent, endless)
  local has_turn = parent ~= '' and redis.call('SISMEMBER', keys.started_runs(parent), job) == 1
  local dependents = redis.call('SMEMBERS', keys.dependents(job))
  local outcome = (has_turn or #dependents > 0) and (endless and 'endless' or outcome_of(job))
  if not outcome then return end
  if has_turn then
    redis.call('SREM', keys.started_runs(parent), job)
    if redis.call('EXISTS', keys.held_runs(parent)) == 1 then release(parent) end
  end
  redis.call('DEL', keys.dependents(job))
  for _, dependent in ipairs(dependents) do
    if dependency_ended(dependent, job, outcome) then
      if #dependents > MOST_SENT_DIRECTLY then
        steps.push_in_lane(ReleaseJob.queue, 'after ' .. job, ReleaseJob.item(dependent))
      else
        release(dependent)
      end
    end
  end
end

function steps.push_in_lane(inbox, lane, item)
  redis.call('RPUSH', keys.lane(inbox, lane), item)
  redis.call('SADD', keys.inbox(inbox, 'lanes'), lane)
  push(inbox, 'lane:' .. lane, 0)
end

function steps.delete_if_equal(hash, field, wanted)
  if redis.call('HGET', hash, field) == wanted then
    redis.call('HDEL', hash, field)
  end
end

function guards.fewer(set, _, limit)
  return redis.call('SCARD', set) < limit
end
