import { EventEmitter } from 'node:events'
import { mock } from 'node:test'
import t from 'tap'
import { dropSlowReaders } from '../../src/server/slow-readers.ts'

/** For how many seconds, up to 200, a connection lasts whose socket changes by `eachSecond`. */
function lifetime (eachSecond, pausedReplies = 0) {
  mock.timers.enable({ apis: ['setInterval'] })
  const server = new EventEmitter()
  const socket = Object.assign(new EventEmitter(), { bytesWritten: 100, writableLength: 100, resetAndDestroy: mock.fn() })
  dropSlowReaders(server, { pausedReplies }, 60)
  server.emit('listening')
  server.emit('connection', socket)
  let seconds = 0
  for (; seconds < 200 && socket.resetAndDestroy.mock.callCount() === 0; seconds++) {
    eachSecond(socket)
    mock.timers.tick(1000)
  }
  mock.reset()
  return seconds
}

const trickle = socket => { socket.bytesWritten += 10 }
const caughtUp = socket => { socket.writableLength = 0 }
t.equal(lifetime(() => {}), 60, 'a client that never reads is closed on time')
t.equal(lifetime(trickle), 200, 'one that reads a trickle is kept')
t.equal(lifetime(trickle, 1), 60, 'unless others wait for memory')
t.equal(lifetime(caughtUp, 1), 200, 'one that waits for the model is always kept')
