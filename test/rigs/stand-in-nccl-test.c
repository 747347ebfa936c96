/* Stands in for all_reduce_perf where there is no GPU: a real MPI job that prints in its layout. Its times are made up.
 * A rank's host is named after its own address, which shows where it really ran. Built with -DALONE, it never meets the others. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  long from = 4, to = 4;
  for (int flag; (flag = getopt(argc, argv, "b:e:f:g:w:n:c:")) != -1;) {
    if (flag == 'b') from = atol(optarg);
    if (flag == 'e') to = atol(optarg);
  }
  int host = 0, rank = 0, ranks = 1, hosts[64];
  struct ifaddrs *each;
  for (getifaddrs(&each); each; each = each->ifa_next)
    if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET && !strcmp(each->ifa_name, "eth0"))
      host = (ntohl(((struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr) & 255) - 10;
  hosts[0] = host;
#ifndef ALONE
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Allgather(&host, 1, MPI_INT, hosts, 1, MPI_INT, MPI_COMM_WORLD);
#endif
  if (rank == 0) {
    printf("# nThread 1 nGpus 1 minBytes %ld maxBytes %ld step: 2(factor) warmup iters: 5 iters: 20 validation: 1\n#\n# Using devices\n", from, to);
    for (int i = 0; i < ranks; i++) printf("#  Rank %2d Group  0 Pid %d on n%d device  0 [0000:15:00] Stand-in\n", i, getpid() + i, hosts[i]);
    for (int i = 0; i < ranks; i++) printf("n%d:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/Socket/0\n", hosts[i]);
    fflush(stdout);
    if (access("/run/stand-in-hangs", F_OK) == 0) pause();
    puts("#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong");
    for (long size = from; size <= to; size *= 2) printf("%12ld %12ld float sum -1 1000.0 1.00 1.00 0 1000.0 1.00 1.00 0\n", size, size / 4);
    puts("# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 1.0");
  }
#ifndef ALONE
  MPI_Finalize();
#endif
  return 0;
}
