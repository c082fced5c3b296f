module report

go 1.18
