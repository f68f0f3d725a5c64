transom_library(drivers console/driver.c console/supervisor.c console/uart.c)
