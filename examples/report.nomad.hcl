# Runs only on a machine that holds the data set. probes/dataset publishes both attributes.
job "report" {
  type = "batch"

  constraint {
    attribute = "${attr.dataset.rows}"
    operator  = ">="
    value     = "1000"
  }

  group "report" {
    task "count" {
      driver = "raw_exec"

      config {
        command = "wc"
        args    = ["-l", "${attr.dataset.path}"]
      }

      resources {
        memory = 32
      }
    }
  }
}
