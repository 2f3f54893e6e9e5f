// Closing a socket with unread bytes resets it, and many clients read nothing until they have sent everything. So the
// rest of a refused upload is thrown away first. Node would make a buffer of each piece, and at the pace that the event
// loop can afford for that, a flood's uploads pile up in the kernel until it drops everybody's packets.
import { closeSync } from 'node:fs'
import type { Socket } from 'node:net'
import { addon } from '../engine/addon.ts'
import { UPLOAD_MILLISECONDS } from './settings.ts'

const QUIET_MILLISECONDS = 5000
const PAUSE_MILLISECONDS = 5
const TURN_MILLISECONDS = 2

/** By descriptor, in the order of their turns. */
const lingering = new Map<number, { since: number, heardAt: number }>()
let timer: NodeJS.Timeout | undefined

function discardSome (): void {
  const now = performance.now()
  for (const [fd, times] of [...lingering]) {
    const bytes = addon().discardPending(fd)
    if (bytes > 0) times.heardAt = now
    lingering.delete(fd)
    if (bytes < 0 || now - times.heardAt > QUIET_MILLISECONDS || now - times.since > UPLOAD_MILLISECONDS) closeSync(fd)
    else lingering.set(fd, times)
    if (performance.now() - now > TURN_MILLISECONDS) break
  }
  timer = lingering.size > 0 ? timer?.refresh() : undefined
}

/** Keeps the connection after Node has closed `socket`, until its client stops sending. */
export function lingerOn (socket: Socket & { _handle?: { fd: number } | null }): void {
  const fd = addon().duplicateSocket(socket._handle?.fd ?? -1)
  if (fd < 0) return
  socket.once('close', () => {
    const now = performance.now()
    lingering.set(fd, { since: now, heardAt: now })
    timer ??= setTimeout(discardSome, PAUSE_MILLISECONDS)
  })
}
