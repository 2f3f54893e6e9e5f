// Node accepts one connection in each turn of the event loop. Under load a turn takes 10 ms or more, so a burst of a
// thousand clients would keep /health in the kernel's queue for ten seconds. This takes the rest of the queue along.
import { type Server, Socket } from 'node:net'
import { addon } from '../engine/addon.ts'

const MOST_PER_TURN = 128

export function acceptBacklog (server: Server & { _handle?: { fd: number } | null }): void {
  let isAccepting = false
  server.on('connection', () => {
    if (isAccepting) return
    isAccepting = true
    for (let count = 1; count < MOST_PER_TURN; count++) {
      const fd = addon().acceptPending(server._handle?.fd ?? -1)
      if (fd < 0) break
      server.emit('connection', new Socket({ fd, allowHalfOpen: true, readable: true, writable: true }).setNoDelay())
    }
    isAccepting = false
  })
}
