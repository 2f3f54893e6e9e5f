// Node's own socket timeout takes the first part of a stuck write for progress, and so waits twice as long as told.
import type { Server, Socket } from 'node:net'
import type { Budget } from '../memory/budget.ts'

const CHECKS_PER_TIMEOUT = 60

interface Reader {
  sentBytes: number
  /** Checks that have counted against it. */
  strikes: number
}

/**
 * Closes a connection whose client has taken nothing of its reply for `timeoutSeconds`. While other replies are paused
 * for memory, merely being behind counts too, or a client that reads a trickle could keep them paused for ever.
 */
export function dropSlowReaders (server: Server, budget: Budget, timeoutSeconds: number): void {
  const readers = new Map<Socket, Reader>()

  function check (): void {
    const isMemoryShort = budget.pausedReplies > 0
    for (const [socket, reader] of readers) {
      const isBehind = socket.writableLength > 0
      const sentBytes = socket.bytesWritten - socket.writableLength
      if (isBehind && (isMemoryShort || sentBytes === reader.sentBytes)) reader.strikes++
      else if (!isMemoryShort) reader.strikes = 0
      reader.sentBytes = sentBytes
      // A plain close would leave the unsent bytes with the kernel.
      if (reader.strikes >= CHECKS_PER_TIMEOUT) socket.resetAndDestroy()
    }
  }

  server.on('connection', socket => {
    readers.set(socket, { sentBytes: 0, strikes: 0 })
    socket.on('close', () => readers.delete(socket))
  })
  server.on('listening', () => {
    const timer = setInterval(check, timeoutSeconds * 1000 / CHECKS_PER_TIMEOUT).unref()
    server.once('close', () => clearInterval(timer))
  })
}
